-- uses: clock
-- Claim up to ARGV[1] unfinished deletes for ARGV[2] milliseconds.
local deleting, now = KEYS[1], now_ms()
local sessions = redis.call('ZRANGE', deleting, '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[1])
for _, session in ipairs(sessions) do
  -- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
  redis.call('ZREM', deleting, session)
  redis.call('ZADD', deleting, now + ARGV[2], session)
end
return sessions
