-- uses: clock
-- Keep calls among an account's calls at once for ARGV[1] more milliseconds.
local ends = now_ms() + ARGV[1]
-- Over `maxmemory`, Redis refuses a script whose first write may grow. This one cannot, and deletes nothing.
redis.call('ZREM', KEYS[1], '')
for at = 2, #ARGV do redis.call('ZADD', KEYS[1], 'XX', 'GT', ends, ARGV[at]) end
