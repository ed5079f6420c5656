-- uses: clock memory stub
-- Write the first commit of a session that does not exist, and so has no lease holder to ask.
-- Returns 1, or 0 if it exists, or nothing if Redis has no room for it, or -1 if its files may have been swept.
local head, log, index, feed, resting = unpack(KEYS)
-- `nonce` tells a resend from a second attempt to create the session.
local session, nonce, format, id, seq, body, agent, life, until_ms = unpack(ARGV, 1, 9)

local stored_format, creator, deleted, gone = unpack(redis.call('HMGET', head, 'format', 'creator', 'deleted', 'gone:' .. nonce))
if creator == nonce or gone then return 1 end
if stored_format or (not deleted and redis.call('EXISTS', head) == 1) then return 0 end
if is_in_reserve(index) then return end
if life ~= '' and tonumber(until_ms) <= now_ms() then return -1 end
redis.call('HSET', head, 'format', format, 'posted', 0, 'creator', nonce)
if life ~= '' then redis.call('HSET', head, 'archive', life) end
if deleted then redis.call('PERSIST', head) end
if agent ~= '' then redis.call('HSET', head, 'agent', agent) end
redis.call('ZADD', index, 0, session)
-- A long history is several commits. Those before the last come as further arguments, three each.
local bytes = #body
for at = 10, #ARGV, 3 do
  redis.call('XADD', log, ARGV[at + 1] .. '-0', 'commit', ARGV[at], 'body', ARGV[at + 2])
  bytes = bytes + #ARGV[at + 2]
end
if body ~= '' then
  redis.call('XADD', log, seq .. '-0', 'commit', id, 'body', body)
  redis.call('HSET', head, 'commit', id, 'seq', seq, 'bytes', bytes)
  redis.call('XADD', feed, '*', 'session', session)
  note_resting(resting, session, now_ms())
end
return 1
