-- uses: clock
-- Keep these calls counted as an account's concurrent calls for ARGV[1] more milliseconds.
local ends = now_ms() + ARGV[1]
-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a no-op delete.
redis.call('ZREM', KEYS[1], '')
for at = 2, #ARGV do redis.call('ZADD', KEYS[1], 'XX', 'GT', ends, ARGV[at]) end
