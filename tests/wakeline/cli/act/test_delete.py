from tests.wakeline.cli import running

cli = running.cli


async def test_it_deletes_and_says_so(cli, client):
    for session in ("s", "t\x1b[2J", "u"):
        await client.create(session)

    assert (await cli("delete", "s", "--json")).rows == [{"session": "s", "status": "deleted"}]
    said = await cli("delete", "t\x1b[2J")

    assert said.out.startswith("Deleted session t") and "\x1b" not in said.out
    assert [each.session for each in await client.sessions()] == ["u"]
    unknown = await cli("delete", "typo")
    assert unknown.code and "no session 'typo'" in unknown.err


async def test_a_mistyped_namespace_is_not_created(cli, raw, namespace):
    assert (await cli("delete", "s")).code
    assert await raw.keys(f"{namespace}:*") == []
