"""A pytest plugin that rewrites each `@shown_by` to the seed that shows its fault now:

pytest -p tests.simulation.planted.reseed tests/simulation/planted
"""

import re

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    name, tried, real = item.callspec.params["plant"].__name__, [], item.module.simulate

    def simulate(backend, seed):
        tried.append(seed)
        return real(backend, seed)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(item.module, "simulate", simulate)
        result = yield
    if len(tried) > 1:
        marked = f"@shown_by({tried[-1]})\ndef {name}("
        item.path.write_text(re.sub(rf"(@shown_by\(\d+\)\n)?def {name}\(", marked, item.path.read_text()))
    return result
