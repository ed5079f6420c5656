-- uses: notify clock stream_ids tombstone sums stub
-- Remove an ephemeral child that has nothing left to do. The tombstone keeps a resent prompt from reviving it.
local head, leases, gone_sums, sweeping = unpack(KEYS, 1, 4)
local ephemeral, due, delayed, stub = unpack(redis.call('HMGET', head, 'ephemeral', 'due', 'delayed', 'archive'))
if not ephemeral or due or delayed or redis.call('HEXISTS', leases, ARGV[1]) == 1 then return end
local fields, has_children = redis.call('HKEYS', head), false
redis.call('UNLINK', head, unpack(KEYS, 5))
if stub then sweep_later(sweeping, 0, life_of(stub), 'all', ARGV[1]) end
notify(ARGV[2], 'deleted:', ARGV[1])
add(3, #ARGV)
write_sums(gone_sums)
redis.call('HSET', head, 'deleted', 1)
-- Deleting the parent finds grandchildren through this tombstone, so one with children does not expire.
for _, field in ipairs(fields) do
  if string.find(field, '^child:') then has_children = redis.call('HSET', head, field, 1) end
end
if not has_children then redis.call('EXPIRE', head, TOMBSTONE_MS / 1000) end
