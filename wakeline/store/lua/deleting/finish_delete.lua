-- uses: clock stream_ids tombstone
-- Finish a delete whose data elsewhere is gone, so that the tombstone can expire. ARGV[4...] are its children.
local head, deleting = unpack(KEYS)
local session, nonce, seen = unpack(ARGV, 1, 3)
-- The session was deleted again meanwhile, or one of its results was posted.
if (redis.call('HGET', head, 'deleted') or '') ~= nonce or tonumber(redis.call('ZSCORE', deleting, session)) ~= tonumber(seen) then
  return
end
-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
redis.call('ZREM', deleting, session)
for at = 4, #ARGV do redis.call('HSET', head, 'gone:' .. ARGV[at], string.format('former-child %d', now_ms())) end
if redis.call('HEXISTS', head, 'format') == 0 then redis.call('EXPIRE', head, TOMBSTONE_MS / 1000) end
