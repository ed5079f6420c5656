-- uses: notify clock due marks tenant_bytes stub
-- Add one batch to a session that is being imported. The last batch renames the staged keys into place.
-- Until then nothing reads those keys, and they expire. A batch may be sent again.
local STAGED_SECONDS = 600
local staged, real = {unpack(KEYS, 1, 6)}, {unpack(KEYS, 7, 11)}
local staged_files, staged_outbox = staged[5], staged[6]
local index, feed, outbox, asking, wanted, deleting, due_set, tenant_queue, tenant_bytes = unpack(KEYS, 12, 20)
local call_checkpoints, delays, delaying, delayed_times, delayed_prompts, resting = unpack(KEYS, 21, 26)
local session, topics, partition, nonce, batch, held, is_last, over_tombstone, is_asking, agent, due_ms, waits_at =
  unpack(ARGV, 1, 12)
local tenant, bytes, changed_ms = unpack(ARGV, 13, 15)
local head = real[1]

local creator, deleted, format, gone = unpack(redis.call('HMGET', head, 'creator', 'deleted', 'format', 'gone:' .. nonce))
if creator == nonce or gone then return 'stored' end
local owner, done = unpack(redis.call('HMGET', staged[1], 'creator', 'batch'))
if owner == nonce and tonumber(done) >= tonumber(batch) then return 'stored' end
-- A tombstone has no format. Until its delete is finished, it lists what is still to be removed.
local may_replace = deleted and not format and over_tombstone ~= '' and not redis.call('ZSCORE', deleting, session)
if redis.call('EXISTS', unpack(real)) > 0 and not may_replace then return 'exists' end

if batch == '0' then
  -- Only if there is something to remove: after this write, Redis no longer checks `maxmemory` in the script.
  if redis.call('EXISTS', unpack(staged)) > 0 then redis.call('UNLINK', unpack(staged)) end
else
  local entries = 0
  for at = 2, #staged do entries = entries + redis.call(staged[at] == staged_files and 'HLEN' or 'XLEN', staged[at]) end
  if owner ~= nonce or done + 1 ~= tonumber(batch) or entries ~= tonumber(held) then return 'lost' end
end
redis.call('HSET', staged[1], 'creator', nonce, 'batch', batch)

-- Each write is a kind, how many words it has, and those words.
local STREAMS = {log = 2, inbox = 3, signals = 4, outbox = 6}
local at = 16
while at <= #ARGV do
  local kind, last = ARGV[at], at + 1 + ARGV[at + 1]
  if kind == 'mark' then
    set_mark(staged[1], unpack(ARGV, at + 2, last))
  elseif kind == 'head' or kind == 'file' then
    redis.call('HSET', kind == 'head' and staged[1] or staged_files, unpack(ARGV, at + 2, last))
  else
    redis.call('XADD', staged[STREAMS[kind]], unpack(ARGV, at + 2, last))
  end
  at = last + 1
end
if is_last == '' then
  for _, key in ipairs(staged) do redis.call('EXPIRE', key, STAGED_SECONDS) end
  return 'stored'
end

redis.call('HDEL', staged[1], 'batch')
for place, key in ipairs(real) do
  if redis.call('EXISTS', staged[place]) == 1 then
    redis.call('RENAME', staged[place], key)
    redis.call('PERSIST', key)
  end
end
-- The staged outbox also holds what belongs in other keys.
for _, entry in ipairs(redis.call('XRANGE', staged_outbox, '-', '+')) do
  local kind, name, _, value, run, prompt = unpack(entry[2])
  if kind == 'delayed' then
    redis.call('ZADD', delayed_times, value, name)
    redis.call('HSET', delayed_prompts, run, prompt)
  elseif kind == 'checkpoint' then
    redis.call('HSET', call_checkpoints, name, value)
  else
    redis.call('XADD', outbox, '*', unpack(entry[2]))
  end
end
local earliest = redis.call('ZRANGE', delayed_times, 0, 0, 'WITHSCORES')[2]
if earliest then
  redis.call('HSET', head, 'delayed', string.format('%d', tonumber(earliest)))
  redis.call('ZADD', delays, earliest, session)
  redis.call('ZADD', delaying, 0, session)
  notify(topics, 'delays:', partition)
end
if redis.call('DEL', staged_outbox) == 1 then notify(topics, 'outbox:', partition) end
if redis.call('HEXISTS', head, 'ephemeral') + redis.call('HEXISTS', head, 'deleted') == 0 then
  redis.call('ZADD', index, 0, session)
  if redis.call('HEXISTS', head, 'seq') == 1 then
    redis.call('XADD', feed, '*', 'session', session)
    if agent == '' then note_resting(resting, session, math.min(tonumber(changed_ms), now_ms())) end
  end
end
if tenant ~= '' then
  redis.call('HSET', head, 'bytes', bytes)
  assign_tenant(head, tenant_bytes, tenant)
end
if is_asking ~= '' then redis.call('ZADD', asking, 0, session) end
if agent ~= '' then
  redis.call('HSET', head, 'due', agent)
  redis.call('SADD', wanted, agent)
  -- Not in the past, or the prompts of an agent whose worker starts second would fail as unknown.
  local at_ms = math.max(tonumber(due_ms), now_ms())
  local notice = make_due(head, due_set, tenant_queue, session, at_ms, string.match(waits_at, '^at (.*)'))
  notify(topics, 'due:' .. agent, partition .. notice)
end
return 'stored'
