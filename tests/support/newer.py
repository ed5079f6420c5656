"""Plants what a newer release would store."""

import hashlib
import json


async def append_newer(raw, keys, *planted, run=None):
    """Commit these events to a session's log. Returns the first one's seq."""
    parent, seq = await raw.hmget(keys.head, "commit", "seq")
    body = json.dumps({"parent": parent, "at": 1, "run": run, "events": planted})
    commit, end = hashlib.sha256(body.encode()).hexdigest()[:16], int(seq) + len(planted) + 1
    await raw.xadd(keys.log, {"commit": commit, "body": body}, id=f"{end}-0")
    await raw.hset(keys.head, mapping={"commit": commit, "seq": end})
    await raw.xadd(keys.partition.feed, {"session": keys.session})
    return int(seq) + 1
