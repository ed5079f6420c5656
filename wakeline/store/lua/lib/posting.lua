-- Shared by the scripts that post a command to a session's inbox.
local leases, wanted, forwarded, outbox, index, scratch, tenant_bytes = unpack(KEYS, 1, 7)
local topics, partition = ARGV[1], ARGV[2]
local head, inbox, signals, due_now, due_next, tenant_queue_now, tenant_queue_next
local session, entry, agent_now, agent_next

-- Point the functions below at one command, whose seven keys and four arguments start at these places.
-- A lone prompt that is plain and does not interrupt comes without the tenant queues.
local function select_command(first_key, first_argument)
  head, inbox, signals, due_now, due_next, tenant_queue_now, tenant_queue_next = unpack(KEYS, first_key, first_key + 6)
  session, entry, agent_now, agent_next = unpack(ARGV, first_argument, first_argument + 3)
end

-- `entry` is the id in the prompts stream, or empty for a command that came from a client.
local function was_forwarded()
  return entry ~= '' and not is_after(entry, redis.call('GET', forwarded) or '0-0')
end

-- Ids follow the clock. A counter would repeat after a failover, and a runner that had read the lost command
-- would mistake the new one for it.
local function next_id(now)
  local id = math.max((redis.call('HGET', head, 'posted') or 0) + 1, now)
  redis.call('HSET', head, 'posted', string.format('%d', id))
  return id
end

local function post(stream, now, ...)
  redis.call('XADD', stream, string.format('%d-0', next_id(now)), ...)
end

-- Notify the lease holder, or else make the session due. `due` names the due set that it is in, if any.
-- With `switch`, it moves to the due set of `agent_next`. A prompt passes its `place`, and waits for a slot.
-- Any other command moves the session ahead of the waiting prompts.
local function wake(due, switch, now, place)
  local token = redis.call('HGET', leases, session)
  if token then
    return notify(topics, 'worker:' .. string.match(token, '^[^.]*'), session)
  end
  local key, notice = due_now, place and '?' or '!'
  if due and not place and tonumber(redis.call('ZSCORE', due_now, session) or 0) < 0 then
    remove_due(head, due_now, tenant_queue_now, session)
  end
  if not due or switch then
    if due then redis.call('ZREM', due_now, session) end
    key = due_next
    redis.call('HSET', head, 'due', agent_next)
    redis.call('SADD', wanted, agent_next)
  end
  if place and not due then
    notice = make_due(head, key, tenant_queue_next, session, now, place)
  else
    redis.call('ZADD', key, 'LT', now, session)
  end
  -- The worker that has the session's state cached is named, and the others give it a head start.
  local warm = redis.call('HGET', head, 'worker')
  notice = (warm and '@' .. warm .. ' ' or '') .. partition .. notice
  notify(topics, 'due:' .. (key == due_now and due or agent_next), notice)
end

