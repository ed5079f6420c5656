-- uses: memory
-- Replace a schedule's record, if it is still the one that was read. An empty record stands for none.
-- A record starts with a nonce, so its start identifies it. Further keys are due sets that it may have to leave.
local records, revision, due_set = unpack(KEYS, 1, 3)
local name, seen, record, due_ms, new_revision, needs_room = unpack(ARGV)
local NONCE_BYTES = 16
local current = string.sub(redis.call('HGET', records, name) or '', 1, NONCE_BYTES)
if current ~= seen then return current == string.sub(record, 1, NONCE_BYTES) and 'saved' or 'changed' end
if needs_room ~= '' and is_in_reserve(due_set) then return 'full' end
write_even_if_full(records)
for at = 3, #KEYS do redis.call('ZREM', KEYS[at], name) end
if record == '' then
  redis.call('HDEL', records, name)
else
  redis.call('HSET', records, name, record)
  redis.call('ZADD', due_set, due_ms, name)
end
if new_revision ~= '' then redis.call('SET', revision, new_revision) end
return 'saved'
