-- Drop the entries in ARGV[5...], and return the next ones after an id, to one deliverer at a time.
local outbox, lock = KEYS[1], KEYS[2]
local token, lock_ms, count, after = unpack(ARGV, 1, 4)
if ARGV[5] then redis.call('XDEL', outbox, unpack(ARGV, 5)) end
local owner = redis.call('GET', lock)
if owner and owner ~= token then return {} end
local messages = redis.call('XRANGE', outbox, '(' .. after, '+', 'COUNT', count)
if #messages > 0 then
  redis.call('SET', lock, token, 'PX', lock_ms)
elseif owner then
  redis.call('DEL', lock)
end
return messages
