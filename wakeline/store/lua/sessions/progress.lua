-- uses: notify memory
-- Append a call's progress, if the lease is held, and keep the stream from expiring. Returns the new ids.
-- An id starts with the seq of the last commit, which places the value among the log's events.
local progress, leases, head, index = unpack(KEYS)
local session, token, topics, seconds, call, dropped = unpack(ARGV, 1, 6)
local CAP = 2000

if redis.call('HGET', leases, session) ~= token then return {} end
-- Progress may be lost, and so must not take the room that accepted work needs.
if ARGV[7] and is_in_reserve(index) then return {} end
write_even_if_full(leases)
local next_id, ids = redis.call('HGET', head, 'seq') .. '-*', {}
for at = 7, #ARGV do
  ids[#ids + 1] = redis.call('XADD', progress, 'MAXLEN', '~', CAP, next_id, 'call', call, 'value', ARGV[at])
end
if dropped ~= '' then redis.call('XDEL', progress, dropped) end
redis.call('EXPIRE', progress, seconds)
if ids[1] then notify(topics, 'session:' .. session, '') end
return ids
