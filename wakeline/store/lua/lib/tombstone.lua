-- What a deleted session leaves in its head, so that no late command revives it. It holds no text.
--   deleted   the nonce of the delete
--   through   the last entry of the prompts stream that was meant for the deleted session
--   gone:ID   "WHAT TIME" for each of its runs, children and dropped entries, and for the nonce that created it
-- With no `format` beside them, there is no session. A new session under the same id keeps them for a day. Run and
-- child ids are unique, so commands need carry no incarnation number.
local TOMBSTONE_MS = 86400000

-- Whether a command is for a session that was deleted, and not for a new one under the same id.
local function is_for_deleted(head, entry, id)
  local through, gone = unpack(redis.call('HMGET', head, 'through', 'gone:' .. id))
  return gone or (through and entry ~= '' and not is_after(entry, through))
end

-- Intake and the deleter may both reach an entry, and only the first gives it its outcome.
local function cancel_entry(head, outbox, session, entry, address)
  if redis.call('HSETNX', head, 'gone:' .. entry, string.format('entry %d', now_ms())) == 1 then
    redis.call('XADD', outbox, '*', 'session', session, 'to', address, 'blank', '{}')
  end
end

