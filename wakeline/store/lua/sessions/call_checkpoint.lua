-- uses: memory
-- Store a call's checkpoint and the session's count of lost workers, if the lease is held.
local checkpoints, leases, head = unpack(KEYS)
local session, token, call, value, crashes = unpack(ARGV)

if redis.call('HGET', leases, session) ~= token then return 0 end
write_even_if_full(leases)
redis.call('HSET', checkpoints, call, value)
if crashes == '0' then redis.call('HDEL', head, 'crash', 'crashes') else redis.call('HSET', head, 'crashes', crashes) end
return 1
