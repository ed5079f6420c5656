"""Whatever is stored for a session is either exported, or is named here with why it need not be."""

import re
from importlib.resources import files

from tests.wakeline.admin.backups.shop import contents
from wakeline.store.keys import Keys, Partition, SessionKeys

CARRIED_FIELDS = {
    "agent",
    "ask:",
    "cancel:",
    "delayed",
    "dropped:",
    "due",
    "ephemeral",
    "interrupter",
    "key:",
    "place",
    "posted",
    "reply:",
    "run",
    "signal:",
    "to:",
}
FROM_THE_LOG = {"child:", "commit", "end:", "format", "hears:", "kept", "seq", "start:", "unwinding:", "wait"}
COUNTED_AGAIN = {"tenant", "bytes"}
LEFT_BEHIND = {
    "archive": "names objects of the source's archive, whose content is exported",
    "worker": "names the source's worker that has the session cached",
    "creator": "tells one writer's resend",
    "crash": "counts the deaths of the source's workers",
    "crashes": "the same",
    "saving": "it belongs to a lease",
    "descendants": "counts towards a limit, which starts anew",
    "deleted": "marks a session that is no more",
    "gone:": "the same, or tells the resend of a signal to the source",
    "through": "marks a session that is no more",
}
CARRIED_KEYS = {"head", "log", "inbox", "signals", "index", "asking", "due", "line", "wanted", "outbox"}
CARRIED_KEYS |= {"delays", "delaying", "delayed_times", "delayed_prompts", "call_checkpoints"}
MADE_ANEW = {"live", "leases", "newest", "forwarded", "outbox_lock", "feed", "deleting", "view", "view_parts"}
MADE_ANEW |= {
    "progress",
    "checkpoint",
    "view_sums",
    "runs",
    "ephemeral_runs",
    "gone_sums",
    "timers",
    "format_1_outbox_lock",
    "scratch",
    "clock",
    "tenant_bytes",
}
# See test_archived.py: `files` is carried, `resting` is made anew, and `sweeping` is the source's own.
OF_THE_ARCHIVE = {"files", "resting", "sweeping"}


def test_every_field_that_a_script_names_in_a_head_is_accounted_for():
    named = set()
    for script in (files("wakeline.store") / "lua").rglob("*.lua"):
        text = script.read_text()
        for words in re.findall(r"'H[A-Z]+', head, ([^\n]*?)\)|\bset\(('[^\n,]*)", text):
            named.update(re.findall(r"(?:^|, )'([a-z_]+:?)'(?! then)", "".join(words)))

    assert {"commit", "key:", "crashes"} <= named
    assert named - CARRIED_FIELDS - FROM_THE_LOG - COUNTED_AGAIN - LEFT_BEHIND.keys() == set()


def test_every_kind_of_key_is_accounted_for():
    partition = Partition("n", 0, 1)
    kinds = {name for name in (*dir(SessionKeys), *dir(partition)) if not name.startswith("_")}

    assert kinds - {"name", "session", "partition", "number", "key", "prefix"} == CARRIED_KEYS - {"line"} | {
        "tenant_queue",
        *MADE_ANEW,
        *OF_THE_ARCHIVE,
    }


async def test_the_target_holds_what_the_source_does(shop, cli, file, bring_in, raw, namespace, target):
    await shop.fill(namespace, raw, with_timers=True)
    await raw.hset(Keys(namespace, 16).of("waits").call_checkpoints, "call", '{"b":1.0,"a":[]}')
    await cli("export", file)

    await bring_in(file, "--unfinished", "continue", "--partitions", 3)

    # Entries of the outbox get new ids, and have tests of their own.
    source, copy = [
        await contents(raw, each, {*MADE_ANEW, "outbox"}, {*LEFT_BEHIND, *COUNTED_AGAIN})
        for each in (namespace, target)
    ]
    assert copy == source
    assert {kind.replace("-", "_") for kind, _ in source} == CARRIED_KEYS - {"outbox"}
    heads = [fields for (kind, _), fields in source.items() if kind == "head"]
    seen = {re.sub(":.*", ":", field) for fields in heads for field in fields}
    # test_workflows.py moves a workflow that is unwinding.
    assert seen | {"unwinding:"} == CARRIED_FIELDS | FROM_THE_LOG
