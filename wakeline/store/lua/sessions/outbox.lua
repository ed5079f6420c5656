-- Drop what was delivered and return the next messages, to one deliverer at a time.
local outbox, lock = KEYS[1], KEYS[2]
local token, lock_ms, count, delivered = unpack(ARGV)

if delivered ~= '' then
  redis.call('XTRIM', outbox, 'MINID', delivered)
  redis.call('XDEL', outbox, delivered)
end
local owner = redis.call('GET', lock)
if owner and owner ~= token then return {} end
local messages = redis.call('XRANGE', outbox, '-', '+', 'COUNT', count)
if #messages > 0 then
  redis.call('SET', lock, token, 'PX', lock_ms)
elseif owner then
  redis.call('DEL', lock)
end
return messages
