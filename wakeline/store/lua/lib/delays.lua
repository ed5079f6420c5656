-- A session's delayed prompts. `times` scores each as "ID RUN ON_BUSY AGENT \0 PLACE", so those of one time keep
-- their order, and `prompts` has them by run. The head's `delayed` and the partition's `delays` have the earliest time.
-- They wait beside the inbox, since nothing in a stream can be passed. A later prompt that finds one overdue has that
-- queued first, which keeps the order with no worker up.
local delays, delaying, times, prompts

local function select_delays(first_key)
  delays, delaying, times, prompts = unpack(KEYS, first_key, first_key + 3)
end

-- One whose time had passed when it was accepted is due, and late, only from then.
local function first_delayed()
  local member, at = unpack(redis.call('ZRANGE', times, 0, 0, 'WITHSCORES'))
  if not member then return end
  return member, math.max(tonumber(at), math.min(tonumber(string.match(member, '^%d+')), now_ms())), tonumber(at)
end

local function note_earliest()
  local member, at, asked_at = first_delayed()
  if member then
    redis.call('HSET', head, 'delayed', string.format('%d', asked_at))
    redis.call('ZADD', delays, at, session)
    redis.call('ZADD', delaying, 0, session)
  else
    redis.call('HDEL', head, 'delayed')
    redis.call('ZREM', delays, session)
    redis.call('ZREM', delaying, session)
  end
end

local function add_delayed(run, prompt, on_busy, place, at, now)
  redis.call('ZADD', times, at, string.format('%013d ', next_id(now)) .. run .. ' ' .. on_busy .. ' ' .. agent_next .. '\0' .. place)
  redis.call('HSET', prompts, run, prompt)
  note_earliest()
  if redis.call('ZRANGE', delays, 0, 0)[1] == session then notify(topics, 'delays:', partition) end
end

local function take_delayed(member, run)
  local prompt = redis.call('HGET', prompts, run)
  redis.call('ZREM', times, member)
  redis.call('HDEL', prompts, run)
  note_earliest()
  return prompt or ''
end

-- A prompt that is dropped was never part of the conversation, so only the head has its outcome.
local function post_dropped(run, reason, addresses)
  local outcome = reason == 'busy' and '"status":"failed","kind":"busy"' or '"status":"cancelled"'
  redis.call('XADD', outbox, '*', 'session', session, 'to', addresses,
    'blank', '{"run":"' .. run .. '",' .. outcome .. ',"is_dropped":true}')
  notify(topics, 'outbox:', partition)
end

local function drop_delayed(member, run, reason)
  local size = #take_delayed(member, run)
  local addresses, tenant = unpack(redis.call('HMGET', head, 'reply:' .. run, 'tenant'))
  redis.call('HDEL', head, 'start:' .. run, 'reply:' .. run, 'cancel:' .. run)
  redis.call('HSET', head, 'dropped:' .. run, reason)
  -- Retention goes by the agent, and this may have been the session's only prompt.
  redis.call('HSETNX', head, 'agent', string.match(member, '^%d+ %S+ %S+ (%Z*)'))
  next_id(now_ms())
  if tenant then count_bytes(head, tenant_bytes, tenant, -size) end
  if addresses then post_dropped(run, reason, addresses) end
  notify(topics, 'run:' .. run, '')
end

