-- uses: notify clock memory due marks tenant_bytes stub
-- The fenced commit. Returns the id of the last command posted, or one of the codes below.
-- It may be sent again: an append that already landed is skipped, and the rest is safe to repeat.
local LEASE_OVER, FENCED, CONFLICT = -1, -2, -3
local FEED_CAP = 1000000
local head, log, leases, feed, tenant_bytes = unpack(KEYS, 1, 5)
local session, token, parent, id, seq, body, topics = unpack(ARGV, 1, 7)

local last, posted, ephemeral, tenant = unpack(redis.call('HMGET', head, 'commit', 'posted', 'ephemeral', 'tenant'))
last = last or ''
if redis.call('HGET', leases, session) ~= token then
  return (last == id and id ~= parent) and LEASE_OVER or FENCED
end
write_even_if_full(leases)
local appends, last_signal = last ~= id, ARGV[20]
if appends then
  if last ~= parent then return CONFLICT end
  -- A failover may have lost a prompt or a signal that the runner had read, and its sender will send it again.
  local signals_read = tonumber(ARGV[21]) or 0
  if signals_read > 0 and #redis.call('XRANGE', KEYS[7], '-', last_signal) ~= signals_read then return CONFLICT end
  local last_prompt, taken = ARGV[11], tonumber(ARGV[12])
  local prompts = last_prompt and last_prompt ~= '' and redis.call('XRANGE', KEYS[6], '-', last_prompt)
  if prompts and #prompts ~= taken then return CONFLICT end
  redis.call('XADD', log, seq .. '-0', 'commit', id, 'body', body)
  redis.call('HSET', head, 'commit', id, 'seq', seq)
  local _, first_run, _, _, _, _, _, _, _, address = unpack(prompts and prompts[1] and prompts[1][2] or {})
  if address then
    redis.call('HSET', head, 'reply:' .. first_run, address .. (redis.call('HGET', head, 'reply:' .. first_run) or ''))
  end
  if tenant then
    local bytes = #body
    for _, prompt in ipairs(prompts or {}) do bytes = bytes - #(prompt[2][6] or '') end
    count_bytes(head, tenant_bytes, tenant, bytes)
  end
  if not ephemeral then redis.call('XADD', feed, 'MAXLEN', '~', FEED_CAP, '*', 'session', session) end
  notify(topics, 'session:' .. session, '')
end
-- Most commits are in the middle of a run, and end here.
if #KEYS == 5 then return tonumber(posted) end

local inbox, signals, live, outbox, wanted, due_now, due_next, asking, timers, tenant_queue, checkpoints, resting =
  unpack(KEYS, 6, 17)
local partition, run, agent, last_prompt, _, consumes_signals, release_seen, agent_next, due_ms, timer_ms, is_cached, worker_ms =
  unpack(ARGV, 8, 19)

local function add_to_outbox(addresses, ...)
  redis.call('XADD', outbox, '*', 'session', session, 'to', addresses, ...)
  notify(topics, 'outbox:', partition)
end

local function notify_sender(prompt, event_seq)
  local addresses = redis.call('HGET', head, 'reply:' .. prompt)
  if addresses then add_to_outbox(addresses, 'seq', event_seq, 'bytes', #body) end
  -- A short commit is included in the notice, which saves the waiter a read.
  local sealed = #body <= 2048 and table.concat({'', seq, id, body}, ' ') or ''
  notify(topics, 'run:' .. prompt, event_seq .. sealed)
end

if appends then
  redis.call('HSET', head, 'run', run)
  if agent ~= '' then redis.call('HSET', head, 'agent', agent) end
  for at = 22, #ARGV, 3 do
    local mark, name, value = ARGV[at], ARGV[at + 1], ARGV[at + 2]
    if mark == 'letter' then
      add_to_outbox('', 'letter', value)
    elseif mark == 'format' then
      -- A sender may have raised it further since the runner read it.
      if (tonumber(redis.call('HGET', head, 'format')) or 0) < tonumber(value) then redis.call('HSET', head, 'format', value) end
    elseif mark == 'life' then
      -- A failover may have undone the start of the upload.
      redis.call('HSETNX', head, 'archive', value)
    elseif mark == 'progress' then
      redis.call('HDEL', head, 'crash', 'crashes')
    elseif mark == 'spent' then
      redis.call('HDEL', checkpoints, name)
    elseif mark == 'pack' then
      -- Copying a stream frees up to 4 kB of slack at its end. No run is open, so `live` can be the scratch key.
      redis.call('COPY', log, live, 'REPLACE')
      redis.call('RENAME', live, log)
    elseif mark == 'asking' then
      if value == '0' then redis.call('ZREM', asking, session) else redis.call('ZADD', asking, 0, session) end
    else
      if (mark == 'wait' and value ~= '0') or mark == 'end' then notify_sender(name, value) end
      set_mark(head, mark, name, value)
      if mark == 'end' then redis.call('DEL', live, checkpoints) end
    end
  end
end

local function take_through(stream, last_id)
  if last_id == '' then return end
  redis.call('XTRIM', stream, 'MINID', last_id .. '-1')
  if redis.call('XLEN', stream) == 0 then redis.call('DEL', stream) end
end
take_through(inbox, last_prompt)
if consumes_signals == '1' then take_through(signals, last_signal) end

if release_seen ~= posted then return tonumber(posted) end
redis.call('HDEL', leases, session)
redis.call('ZREM', due_now, session)

-- The worker's clock is ahead for a while after Redis's has stepped back.
local function by_own_clock(ms)
  local ahead = worker_ms - now_ms()
  return ahead > 1000 and math.max(ms - ahead, 0) or ms
end
if timer_ms == '' then redis.call('ZREM', timers, session) else redis.call('ZADD', timers, by_own_clock(timer_ms), session) end
if is_cached ~= '' then redis.call('HSET', head, 'worker', string.match(token, '^[^.]*')) end
if agent_next == '' then
  redis.call('HDEL', head, 'due', 'place')
  if ephemeral then add_to_outbox('', 'forget', '') else note_resting(resting, session, now_ms()) end
else
  redis.call('HSET', head, 'due', agent_next)
  redis.call('SADD', wanted, agent_next)
  -- For a session that waits to start a run, `due_ms` is "TIME PLACE".
  local place = string.match(due_ms, ' (.*)')
  local notice = make_due(head, due_next, tenant_queue, session, place and string.match(due_ms, '%S+') or by_own_clock(due_ms), place)
  notify(topics, 'due:' .. agent_next, partition .. notice)
end
return LEASE_OVER
