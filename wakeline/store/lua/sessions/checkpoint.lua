-- Fenced, so that a worker which has lost its session cannot bring text back after a delete.
local head, leases = unpack(KEYS)
local session, token, checkpoint = unpack(ARGV)
if redis.call('HGET', leases, session) == token then redis.call('HSET', head, 'checkpoint', checkpoint) end
return 0
