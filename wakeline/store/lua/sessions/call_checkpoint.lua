-- uses: memory
-- Store a call's checkpoint and the session's count of lost workers, if the lease is held.
-- `number` counts the lease's checkpoints. One from a cut connection may land after a later one, and is then refused.
local FENCED, STORED, OVERTAKEN = 0, 1, 2
local checkpoints, leases, head = unpack(KEYS)
local session, token, call, value, crashes, number = unpack(ARGV)

if redis.call('HGET', leases, session) ~= token then return FENCED end
local last_token, last_number = string.match(redis.call('HGET', head, 'saving') or '', '(%S+) (%d+)')
if last_token == token and tonumber(last_number) > tonumber(number) then return OVERTAKEN end
write_even_if_full(leases)
redis.call('HSET', head, 'saving', token .. ' ' .. number)
redis.call('HSET', checkpoints, call, value)
if crashes == '0' then redis.call('HDEL', head, 'crash', 'crashes') else redis.call('HSET', head, 'crashes', crashes) end
return STORED
