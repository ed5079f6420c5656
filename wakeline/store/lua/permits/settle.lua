-- uses: clock
-- End a call: stop counting it as a concurrent call, and count the tokens that it really used.
-- The booking stays a while, emptied, so that neither this script nor a late resend of take.lua counts twice.
local booking, spent, calls = unpack(KEYS)
local call, tokens, kept_ms = ARGV[1], tonumber(ARGV[2]), ARGV[3]

redis.call('ZREM', calls, call)
local start, reserved = string.match(redis.call('GET', booking) or '', '^(%d+) (%d+)$')
redis.call('SET', booking, '0', 'PX', kept_ms)
if not start then return end
local more, second = tokens - reserved, math.floor(start / 1000)
if more > 0 then
  redis.call('HINCRBY', spent, math.floor(now_ms() / 1000), more)
elseif more < 0 and redis.call('HEXISTS', spent, second) == 1 then
  redis.call('HINCRBY', spent, second, more)
end
