-- Forget a post that needs no more attempts. ARGV[3], if given, is the entry to acknowledge.
local stream, due, state = unpack(KEYS)
local group, id, entry = unpack(ARGV)
redis.call('HDEL', state, 'holder:' .. id, 'failures:' .. id)
redis.call('ZREM', due, id)
if entry then redis.call('XACK', stream, group, entry) end
