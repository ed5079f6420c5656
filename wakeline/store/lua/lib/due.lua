-- The only ways into and out of a due set. A score is a time, less the band that the session is in:
-- none for work that goes on, PLAIN for a wait to start a run, LINED for such a wait with a tenant or a priority.
-- A lined session is also in the due set's line, as `TENANT \0 RANK TIME SESSION`, and its head has that `place`.
local PLAIN, LINED = 1e13, 2e13

-- `place` is nil for work that goes on, empty for PLAIN, or else `TENANT \0 RANK`, which alone needs `line`.
-- The session must not be lined already. Returns what a notice says after the partition's number.
local function make_due(head, due, line, session, at, place)
  if not place then
    redis.call('ZADD', due, at, session)
    return '?'
  elseif place == '' then
    redis.call('ZADD', due, at - PLAIN, session)
    return ''
  end
  local tenant, member = string.sub(place, 1, -9), place .. string.format('%013d', at) .. session
  local others = redis.call('ZLEXCOUNT', line, '[' .. tenant .. '\0', '(' .. tenant .. '\1')
  redis.call('ZADD', due, at - LINED, session)
  redis.call('ZADD', line, 0, member)
  redis.call('HSET', head, 'place', member)
  return (others == 0 and '+' or '=') .. tenant
end

-- A claim leaves `place` behind, since it cannot name the head. Removing it again does no harm.
local function remove_due(head, due, line, session)
  local member = redis.call('HGET', head, 'place')
  if member then redis.call('ZREM', line, member) end
  redis.call('ZREM', due, session)
end

