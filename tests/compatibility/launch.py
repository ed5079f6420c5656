"""`python launch.py FOLDER MODULE ...` is `python -m MODULE ...` with all of `wakeline` taken from FOLDER.

The order of `sys.path` is not enough: an editable install supplies any module that FOLDER lacks.
"""

import runpy
import sys
from importlib.machinery import PathFinder
from pathlib import Path


class OnlyFrom:
    def __init__(self, folder):
        self._package = folder / "wakeline"

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] != "wakeline":
            return None
        spec = PathFinder.find_spec(name, path or [str(self._package.parent)])
        if spec is None or (spec.origin and not Path(spec.origin).is_relative_to(self._package)):
            raise ModuleNotFoundError(f"{name} is not in {self._package}.", name=name)
        return spec


if __name__ == "__main__":
    _, folder, module, *arguments = sys.argv
    assert "wakeline" not in sys.modules
    sys.meta_path.insert(0, OnlyFrom(Path(folder)))
    # The checkout is there for `tests`. A child process inherits this order.
    sys.path[:1] = [folder, str(Path(__file__).parents[2])]
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)
