-- uses: clock
-- Note a failed attempt, and give the lease up until the next. Only its holder may, so a repeat does nothing.
local _, due, state = unpack(KEYS)
local worker, id, failures, wait_ms = unpack(ARGV)
if redis.call('HGET', state, 'holder:' .. id) ~= worker then return end
-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with the delete.
redis.call('HDEL', state, 'holder:' .. id)
redis.call('HSET', state, 'failures:' .. id, failures)
redis.call('ZADD', due, string.format('%d', now_ms() + wait_ms), id)
