-- uses: clock claim_due
-- Claim up to ARGV[1] sessions with a delayed prompt that is due, for ARGV[2] milliseconds.
-- With none, it says how long it is until the next.
local delays, now = KEYS[1], now_ms()
local sessions = claim_due(delays, now, ARGV[1], ARGV[2])
local next_at = #sessions > 0 and now or redis.call('ZRANGE', delays, 0, 0, 'WITHSCORES')[2]
return {sessions, next_at and next_at - now or -1}
