-- What the scripts that put a command in a session's inbox share.
local head, inbox, signals, leases, wanted, forwarded, outbox, index = unpack(KEYS, 1, 8)
-- A plain prompt that does not interrupt comes without the lines.
local due_now, due_next, line_now, line_next = unpack(KEYS, 9, 12)
local session, topics, partition, entry, agent_now, agent_next = unpack(ARGV, 1, 6)

-- `entry` is the id in the prompts stream, or empty for a command that came from a client.
-- After a `+`, it is that of an entry which overtakes others, and so must not move the mark past them.
local overtakes = string.byte(entry) == 43
if overtakes then entry = string.sub(entry, 2) end

local function was_forwarded()
  return entry ~= '' and not is_after(entry, redis.call('GET', forwarded) or '0-0')
end

local function mark_forwarded()
  if entry ~= '' and not overtakes then redis.call('SET', forwarded, entry) end
end

-- Ids follow the clock. After a failover a mere count would repeat, and a holder that had read the lost
-- command would take the new one for it.
local function post(stream, now, ...)
  local id = math.max((redis.call('HGET', head, 'posted') or 0) + 1, now)
  redis.call('HSET', head, 'posted', string.format('%d', id))
  redis.call('XADD', stream, string.format('%d-0', id), ...)
end

-- Tell the lease holder, or else make the session due. `due` is the agent whose due set it is in.
-- With `switch`, a session that has no work for that agent moves to the next one. `place` is a prompt's, which
-- waits for its turn. Any other command takes the session ahead of those that wait.
local function wake(due, switch, now, place)
  local token = redis.call('HGET', leases, session)
  if token then
    return redis.call('PUBLISH', topics .. 'worker:' .. string.match(token, '^[^.]*'), session)
  end
  local key, notice = due_now, place and '?' or '!'
  if due and not place and tonumber(redis.call('ZSCORE', due_now, session) or 0) < 0 then
    remove_due(head, due_now, line_now, session)
  end
  if not due or switch then
    if due then redis.call('ZREM', due_now, session) end
    key = due_next
    redis.call('HSET', head, 'due', agent_next)
    redis.call('SADD', wanted, agent_next)
  end
  if place and not due then
    notice = make_due(head, key, line_next, session, now, place)
  else
    redis.call('ZADD', key, 'LT', now, session)
  end
  redis.call('PUBLISH', topics .. 'due:' .. (key == due_now and due or agent_next), partition .. notice)
end

