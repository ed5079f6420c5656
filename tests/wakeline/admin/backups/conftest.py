import pytest

from tests.wakeline.admin.backups.shop import Shop
from tests.wakeline.cli import running

cli = running.cli


@pytest.fixture
def shop(real_url):
    return Shop(real_url)


@pytest.fixture
def target(namespace):
    """The namespace to import into. `namespace` is the source."""
    return f"{namespace}.to"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "sessions.jsonl"


@pytest.fixture
async def exported(shop, namespace, raw, cli, file):
    """An export of sessions in every state, taken with no worker up."""
    await shop.fill(namespace, raw)
    assert (await cli("export", file)).code == 0
    return file


@pytest.fixture
def bring_in(cli, target):
    """Returns the summary, with the lines that come before it as `told`."""

    async def run(file, *flags, to=target, stdin=b""):
        ran = await cli("import", file, "--namespace", to, "--json", *flags, stdin=stdin)
        *told, summary = ran.rows
        assert ran.code == (summary["status"] != "ok")
        return summary | {"told": told}

    return run
