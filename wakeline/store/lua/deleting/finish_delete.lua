-- uses: clock stream_ids tombstone
-- Nothing of a deleted session is left elsewhere, so its tombstone may expire. ARGV ends in its children.
local head, deleting = unpack(KEYS)
local session, nonce, seen = unpack(ARGV, 1, 3)
-- It was deleted again meanwhile, or a result of it was posted.
if (redis.call('HGET', head, 'deleted') or '') ~= nonce or tonumber(redis.call('ZSCORE', deleting, session)) ~= tonumber(seen) then
  return
end
-- Over `maxmemory`, Redis refuses a script whose first write may grow. This one cannot.
redis.call('ZREM', deleting, session)
for at = 4, #ARGV do redis.call('HSET', head, 'gone:' .. ARGV[at], string.format('former-child %d', now_ms())) end
if redis.call('HEXISTS', head, 'format') == 0 then redis.call('EXPIRE', head, TOMBSTONE_MS / 1000) end
