import pytest

from tests.workers.tools.mcp.helpers import HttpShop


@pytest.fixture
async def shop():
    shop = HttpShop()
    await shop.start()
    yield shop
    await shop.kill()


@pytest.fixture(params=["stateless", "sessions"])
def either_shop(request, shop):
    shop.sessions = request.param == "sessions"
    return shop


@pytest.fixture
def pid_file(tmp_path):
    return tmp_path / "pid"
