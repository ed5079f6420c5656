-- uses: notify clock stream_ids due stub expiry tenant_bytes timelines run_index
-- Replace a session by its tombstone, and list it as `deleting` until its data in other slots is gone too.
-- `scope` is `existing`, `any` (a child may not have started yet) or `idle`. With `agent`, it must also be `age_ms` old.
local head, leases, index, asking, outbox, outbox_lock, feed, forwarded, deleting, due_set, tenant_queue = unpack(KEYS, 1, 11)
local format_1_outbox_lock, timers, delays, delaying, tenant_bytes, resting, sweeping, log, inbox = unpack(KEYS, 12, 20)
local RETIRED = 'retired'
local LAST_OWN_KEY, FEED_CAP, PAGE, HEAD_START_MS = 37, 1000000, 64, 5000
local session, topics, partition, format, nonce, through, queue, scope, agent, age_ms, only_at, own_term = unpack(ARGV, 1, 12)
local runs, timelines, ephemeral_runs, ephemeral_timelines, sessions_view = unpack(KEYS, LAST_OWN_KEY + 1, LAST_OWN_KEY + 5)

local fields, flat = {}, redis.pcall('HGETALL', head)
for at = 1, #flat, 2 do fields[flat[at]] = flat[at + 1] end
if fields.deleted == nonce then return {'deleted'} end
if (tonumber(fields.format) or 0) > tonumber(format) then return {'format'} end
local is_listed, token = redis.call('ZSCORE', index, session), redis.call('HGET', leases, session)
if scope == 'idle' and (fields.due or fields.delayed or token) then return {'spared'} end
if agent ~= '' and (fields.agent ~= agent or not is_older(log, fields.posted, fields.archive, tonumber(age_ms))) then
  return {'spared'}
end
if only_at ~= '' and only_at ~= (fields.seq or 0) .. ' ' .. (fields.posted or 0) then return {'spared'} end
if (fields.due or '') ~= queue then return {'moved', fields.due or ''} end

-- Undelivered outcomes are delivered without their text. The caller supplies that form of each, by entry id.
local redacted_by_id, pending, unread, first = {}, {}, {}, '-'
for at = 13, #ARGV, 2 do redacted_by_id[ARGV[at]] = ARGV[at + 1] end
repeat
  local page = redis.call('XRANGE', outbox, first, '+', 'COUNT', PAGE)
  for _, entry in ipairs(page) do
    local id, _, from, _, addresses, kind, what = entry[1], unpack(entry[2])
    if from == session and kind ~= 'blank' then
      if scope == 'idle' and kind ~= 'forget' then return {'spared'} end
      pending[#pending + 1] = {id, addresses}
      if (kind == 'seq' or kind == 'failure') and not redacted_by_id[id] then unread[#unread + 1] = {id, kind, what} end
    end
    first = '(' .. id
  end
until #page < PAGE
-- An ephemeral child's runs outlast its tombstone.
for _, id in string.gmatch(first_block(ephemeral_timelines, own_term), LINE) do remove_run(ephemeral_runs, ephemeral_timelines, id) end
if scope ~= 'any' and not is_listed and #pending == 0 and redis.call('EXISTS', head, log) == 0 then return {'missing'} end
if #unread > 0 then return {'unread', unread} end

-- The first queued prompt may carry its address.
local _, first_run, _, _, _, _, _, _, _, address = unpack((redis.pcall('XRANGE', inbox, '-', '+', 'COUNT', 1)[1] or {})[2] or {})
if address then fields['reply:' .. first_run] = address .. (fields['reply:' .. first_run] or '') end

-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
redis.call('HDEL', leases, session)
if fields.due then remove_due(head, due_set, tenant_queue, session) end
if fields.tenant then add_to_tenant(tenant_bytes, fields.tenant, -(tonumber(fields.bytes) or 0)) end
redis.call('UNLINK', head, unpack(KEYS, 19, LAST_OWN_KEY))
for _, set in ipairs({index, asking, timers, delays, delaying, resting}) do redis.call('ZREM', set, session) end
-- Someone's own delete goes ahead of those by retention.
if fields.archive then sweep_later(sweeping, scope == 'idle' and now_ms() or 0, life_of(fields.archive), 'all', session) end
local row = redis.call('HGET', sessions_view, session) or ''
move_session(timelines, session, row, '')
remove_runs(runs, timelines, select(2, mark_of(row)) or '', RUNS_AT_ONCE)
write_lines(timelines)
for at = LAST_OWN_KEY + 5, #KEYS, 2 do
  local rows, parts = KEYS[at], KEYS[at + 1]
  redis.call('HDEL', rows, session)
  -- Each settled branch has one part and at least two events, which bounds the number of parts.
  for number = 1, redis.call('EXISTS', parts) * (tonumber(fields.seq) or 0) / 2 do
    redis.call('HDEL', parts, 'b' .. number .. ':' .. session)
  end
end

local now, last_added = now_ms(), false
local function add_outcome(addresses, redacted)
  last_added = redis.call('XADD', outbox, '*', 'session', session, 'to', addresses, 'blank', redacted)
end
local function note_gone(id, what) redis.call('HSET', head, 'gone:' .. id, string.format('%s %d', what, now)) end

for _, entry in ipairs(pending) do
  redis.call('XDEL', outbox, entry[1])
  if (redacted_by_id[entry[1]] or '') ~= '' then add_outcome(entry[2], redacted_by_id[entry[1]]) end
end
for at = 1, #flat, 2 do
  local value, mark, name = flat[at + 1], string.match(flat[at], '^(%a+):(.*)')
  if mark == 'dropped' or mark == 'end' then
    note_gone(name, 'ended')
  elseif mark == 'start' and not fields['end:' .. name] then
    note_gone(name, 'open')
    local run = value ~= '0' and fields.run or name
    if fields['reply:' .. name] then add_outcome(fields['reply:' .. name], '{"run":"' .. run .. '"}') end
    notify(topics, 'run:' .. name, '')
  elseif mark == 'child' then
    note_gone(name, scope == 'idle' and 'idle-child' or 'child')
  elseif mark == 'key' or mark == 'to' or mark == 'gone' then
    redis.call('HSET', head, flat[at], value)
  end
end
if fields.creator then note_gone(fields.creator, 'creator') end
for _, other in ipairs({redis.call('GET', forwarded) or through, fields.through}) do
  if is_after(other, through) then through = other end
end
redis.call('HSET', head, 'deleted', nonce, 'through', through, 'posted', tonumber(fields.posted) and fields.posted or 0)
-- The caller finishes the delete. If it has not after this head start, a worker does.
redis.call('ZADD', deleting, now + HEAD_START_MS, session)

if is_listed then redis.call('XADD', feed, 'MAXLEN', '~', FEED_CAP, '*', 'session', session) end
if token then notify(topics, 'worker:' .. string.match(token, '^[^.]*'), session) end
if last_added then notify(topics, 'outbox:', partition) end
notify(topics, 'session:' .. session, 'deleted')
notify(topics, 'deleted:', session)
-- A worker that is delivering may have read the text already. It has posted that text by the time it drops `last_added`.
local is_delivering = redis.call('EXISTS', outbox_lock) == 1 or (redis.call('GET', format_1_outbox_lock) or RETIRED) ~= RETIRED
return {'deleted', #pending > 0 and is_delivering and last_added}
