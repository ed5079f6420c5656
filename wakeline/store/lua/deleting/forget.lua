-- uses: clock stream_ids tombstone sums
-- Remove an ephemeral child that has nothing left to do. The tombstone keeps a resent prompt from reviving it.
local head, leases, gone_sums = unpack(KEYS, 1, 3)
local ephemeral, due = unpack(redis.call('HMGET', head, 'ephemeral', 'due'))
if not ephemeral or due or redis.call('HEXISTS', leases, ARGV[1]) == 1 then return end
local fields, has_children = redis.call('HKEYS', head), false
redis.call('UNLINK', head, unpack(KEYS, 4))
add(2, #ARGV)
write_sums(gone_sums)
redis.call('HSET', head, 'deleted', 1)
-- A delete of its parent finds its children through it, so with children it stays until then.
for _, field in ipairs(fields) do
  if string.find(field, '^child:') then has_children = redis.call('HSET', head, field, 1) end
end
if not has_children then redis.call('EXPIRE', head, TOMBSTONE_MS / 1000) end
