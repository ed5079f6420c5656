-- uses: clock
-- Claim up to ARGV[1] sessions with a delayed prompt that is due, for ARGV[2] milliseconds.
-- With none, it says how long it is until the next.
local delays, now = KEYS[1], now_ms()
local sessions = redis.call('ZRANGE', delays, '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[1])
for _, session in ipairs(sessions) do
  -- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
  redis.call('ZREM', delays, session)
  redis.call('ZADD', delays, now + ARGV[2], session)
end
local next_at = #sessions > 0 and now or redis.call('ZRANGE', delays, 0, 0, 'WITHSCORES')[2]
return {sessions, next_at and next_at - now or -1}
