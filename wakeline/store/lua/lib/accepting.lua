-- Accepts the selected command's prompt, once. A refusal writes nothing.
local MAX_ADDRESS_BYTES, STREAM_SLACK_BYTES, COMPACT_VALUE_BYTES = 262144, 4096, 64
local key_ms, max_queued, format = unpack(ARGV, 3, 5)

-- A publisher that sent again may know only this entry's id, so it gets the first run's result too.
local function add_address(run, address, mark)
  local started, ended, parked, waiting, dropped = unpack(
    redis.call('HMGET', head, 'start:' .. run, 'end:' .. run, 'wait', 'reply:' .. run, 'dropped:' .. run))
  if dropped then
    post_dropped(run, dropped, address)
  elseif not ended then
    if waiting and #waiting > MAX_ADDRESS_BYTES then return {'resends'} end
    redis.call('HSET', head, 'reply:' .. run, (waiting or '') .. address)
  end
  redis.call('HSET', head, mark, 1)
  local result = ended or (started and started ~= '0' and parked)
  if result then
    redis.call('XADD', outbox, '*', 'session', session, 'to', address, 'seq', result)
    notify(topics, 'outbox:', partition)
  end
  return {'accepted', run}
end

local function is_from_parent(address, mark)
  return address ~= '' and string.sub(mark, 1, 3) ~= 'to:'
end

-- `mark` is a field to set: `ephemeral`, or `to:NAME` for the results stream that will have some of the session's text.
-- `no_room` is empty, or the refusal for a prompt that is new. With `at`, the keys of delays must be selected.
local function accept(no_room, run, prompt, on_busy, key, digest, address, mark, place, tenant, at)
  local ephemeral, is_child = mark == 'ephemeral', is_from_parent(address, mark)
  local posted, due, active, known, ended, dropped, keyed, delayed, stored_format, deleted, owner = unpack(redis.call('HMGET', head,
    'posted', 'due', 'run', 'start:' .. run, 'end:' .. run, 'dropped:' .. run, 'key:' .. key,
    'delayed', 'format', 'deleted', 'tenant'))
  if deleted and is_child then return {'accepted', run} end
  if deleted and is_for_deleted(head, entry, run) then return {'deleted'} end
  if known or ended or dropped then return {'accepted', run} end
  local now = now_ms()

  if keyed then
    local first_run, first_digest, keyed_at = string.match(keyed, '(%S+) (%S+) (%d+)')
    local holds = now - tonumber(keyed_at) < tonumber(key_ms)
    if holds and deleted and is_for_deleted(head, '', first_run) then
      if first_digest == digest then return {'deleted'} end
    elseif holds then
      if first_digest ~= digest then return {'key_conflict'} end
      return entry == '' and {'accepted', first_run} or add_address(first_run, address, mark)
    end
  end

  if no_room ~= '' then return {no_room} end
  if due and due ~= agent_now then return {'moved', due} end
  -- A delayed prompt's place counts from its time, so the caller must queue that first.
  if delayed and at == '' and tonumber(delayed) <= math.min(now, tonumber(string.match(entry, '^%d+')) or now) then
    return {'overdue'}
  end
  local queued = posted and redis.call('XLEN', inbox) or 0
  local busy = queued > 0 or (active and active ~= '')
  if at ~= '' then
    if redis.call('ZCARD', times) >= tonumber(max_queued) then return {'delays_full'} end
  elseif busy and on_busy == 'reject' then
    return {'busy'}
  elseif queued >= tonumber(max_queued) then
    return {'queue_full'}
  end

  local is_small = at == '' and queued == 0 and #prompt < STREAM_SLACK_BYTES
  -- One long value triples the size of a small hash. So the address waits with the prompt, until a commit takes that.
  local carried = is_small and #address > COMPACT_VALUE_BYTES and format ~= '1' and {'to', address} or {}
  local fields = {'start:' .. run, 0}
  local function set(field, value)
    fields[#fields + 1] = field
    fields[#fields + 1] = value
  end
  if key ~= '' then set('key:' .. key, string.format('%s %s %d', run, digest, math.max(now, tonumber(at) or 0))) end
  if address ~= '' and not carried[1] then set('reply:' .. run, address) end
  if (tonumber(stored_format) or 0) < tonumber(format) then set('format', format) end
  if mark ~= '' then set(mark, 1) end
  redis.call('HSET', head, unpack(fields))
  if not stored_format and not ephemeral then redis.call('ZADD', index, 0, session) end
  if deleted then redis.call('PERSIST', head) end
  if posted then drop_lapsed(head, tonumber(posted), now, tonumber(key_ms)) end

  if at ~= '' then
    add_delayed(run, prompt, on_busy, place, at, now)
  else
    enqueue(run, prompt, on_busy, place, due, busy, now, carried)
  end
  if is_small then
    -- Redis gives a new stream 4 kB to grow into, and a copy only what it holds.
    redis.call('COPY', inbox, scratch, 'REPLACE')
    redis.call('RENAME', scratch, inbox)
  end
  if tenant ~= '' and tenant ~= owner then assign_tenant(head, tenant_bytes, tenant) end
  if tenant ~= '' or owner then count_bytes(head, tenant_bytes, tenant ~= '' and tenant or owner, #prompt) end
  return {'accepted', run}
end

