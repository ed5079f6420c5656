"""Export of sessions to JSON Lines, and import. The file's format is stable.

Each line is one object with a `type`. A file has its namespace's format, 1 or 2, and a namespace refuses a
file of a newer format than its own. Exports may be concatenated.

- `export`: the first line, with `format`, `id`, `namespace`, `at`, and the namespace's `total` of sessions.
- `definition`: a `version` of an agent, ahead of the first session that names it.
- `session`: its `agent`, `parent` and `updated`, whether it is `unfinished`, when it is `due`, and how many
  `lines` of the types below follow. With `leaves`, it is a removed ephemeral child, which only leads to
  those children. A session's children come after it.
  - `commit`: its `seq`, its `id`, and its stored `body` with the `events`. An event lacks what its commit
    implies: `session`, `seq`, `at`, `run`, and an outcome's second copy of the answer.
  - `prompt`: a queued prompt.
  - `signal`: a signal, cancel, decision, choice or result that no worker has taken in.
  - `key`, `reply`, `cancel`: for one `run`, its key as hashes, who gets its result, and that it is cancelled.
  - `outbox`: a result, or a message to another session, that is not delivered yet.
  - `file` (format 2): its `data` in base64, and its `name`, which is a hash of that. A block with
    `"stored": true`, or an event's `kept`, refers to it.
  - `delayed`, `dropped` (format 2): a delayed prompt and who gets its result; the `reason` why one never ran.
  - `signal_key`, `checkpoint` (format 2): a signal's key as hashes; the `value` that a `call` last saved.
- `left_out`: a `session` that was damaged at the source.
- `end`: the last line, with the number of `sessions`. A file that lacks it was cut short.

Times that are numbers are milliseconds since 1970. Leases, crash counts, the order in which sessions wait,
streamed tokens and the state of rate limits are not exported.

A file imports the same with other line ends, blank lines, a byte-order mark, in UTF-16, or after `jq -cS .`.
Each line's `check` (see `line_checks`) refuses a changed value, such as an integer past 2^53 that a tool has
rounded. A line that is missing, repeated or moved is refused too.

To list the unfinished sessions:

    jq -r 'select(.type == "session" and .unfinished) | .session' sessions.jsonl
"""
