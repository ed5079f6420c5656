import pytest

from wakeline.workers.tools.mcp.address import parse_address


@pytest.mark.parametrize(
    ("server", "env", "secret"),
    [
        ("server --token aHVudGVyMg==", None, "aHVudGVyMg=="),
        ("server --api-key=hunter2-flag", None, "hunter2-flag"),
        ("docker run -e SHOP_KEY=hunter2-variable shop", None, "hunter2-variable"),
        ("bridge --header 'Authorization: Bearer hunter2-header'", None, "hunter2-header"),
        ("bridge http://127.0.0.1/mcp?v=1&key=hunter2%2Fquery", None, "hunter2/query"),
        ("server", {"DATABASE": "postgres://ann:hunter2%21word@127.0.0.1/shop"}, "hunter2!word"),
        ("http://127.0.0.1/mcp?token=hunter2%2Fquery", None, "hunter2%2Fquery"),
    ],
)
def test_a_credential_is_hidden_everywhere(server, env, secret):
    redactor = parse_address(server, None, env).redactor
    assert redactor.content({"a": [f"I got {secret}."]}) == {"a": ["I got [hidden]."]}
    assert redactor.error(f"Bad: {secret}") == redactor.line(f"Bad:\n{secret}") == "Bad: [hidden]"


def test_other_values_are_hidden_only_in_errors_and_paths_nowhere(tmp_path):
    redactor = parse_address(["server", "something", tmp_path], None, None).redactor
    said = f"something in {tmp_path}"
    assert (redactor.content(said), redactor.error(said)) == (said, f"[hidden] in {tmp_path}")
