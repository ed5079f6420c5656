import traceback

import pytest
import standardwebhooks

from tests.support.receiver import SECRET
from tests.workers.webhooks.helpers import ECHO
from wakeline import SetupError, Webhook, Worker

URL = "http://127.0.0.1/hook"


def refusal(name="crm", url=URL, secret=SECRET):
    with pytest.raises(SetupError) as raised:
        Webhook(name, url=url, secret=secret)
    said = "".join(traceback.format_exception(raised.value))
    assert "hush" not in said
    return said


@pytest.mark.parametrize("secret", [SECRET, SECRET[6:], SECRET.rstrip("="), f"{SECRET}\n"])
def test_a_secret_gives_the_librarys_key(secret):
    assert Webhook("crm", url=URL, secret=secret)._key == standardwebhooks.Webhook(SECRET)._whsecret


@pytest.mark.parametrize(
    "secret", ["hush-hush", "whsec_hush!", "hushå", "hush1", "whsec_", "", None, b"hush"]
)
def test_a_bad_secret_is_refused_with_a_way_to_make_one(secret):
    assert "openssl rand -base64 32" in refusal(secret=secret)


@pytest.mark.parametrize(
    "url",
    [
        *("hush", "ftp://x/hush", "http:///hush", "http://x:hush/", "http://a b/hush", "http://a..b/hush"),
        *("http://x/hush\0", "http://[hush/", "http://999.1.1.1/hush", None),
    ],
)
def test_a_bad_url_is_refused(url):
    assert "https:// URL" in refusal(url=url)


@pytest.mark.parametrize("name", ["", "{a}", "a" * 65, "http://x/hush", None])
def test_a_bad_name_is_refused(name):
    assert "name must be" in refusal(name)


def test_a_worker_takes_only_webhooks_with_names_of_their_own():
    one, two = (Webhook("crm", url=URL, secret=SECRET) for _ in range(2))
    with pytest.raises(SetupError, match="Two webhooks are named 'crm'"):
        Worker([ECHO], "memory://", webhooks=[one, two])
    for wrong in (one, [URL]):
        with pytest.raises(SetupError, match="list of `Webhook`"):
            Worker([ECHO], "memory://", webhooks=wrong)


async def test_certificates_that_cannot_be_loaded_stop_the_worker(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "none.pem")
    with pytest.raises(SetupError, match=r"'crm' cannot start.*SSL_CERT_FILE"):
        await Worker(ECHO, "memory://", webhooks=[Webhook("crm", url=URL, secret=SECRET)]).__aenter__()
