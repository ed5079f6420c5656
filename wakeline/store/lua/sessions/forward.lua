-- uses: notify clock memory stream_ids stream_age due posting current_run tombstone lapsed tenant_bytes delays queueing accepting
-- Take one partition's entries of the prompts stream, in order. Each is accepted, refused or only passed.
-- Returns how many are done, and why it stopped there. After `moved` come the due sets of the entries that are left.
local FIRST_KEY, KEYS_EACH, ARGUMENTS_EACH = 9, 7, 17
local DRAINS_BELOW, DRAINS_UP_TO = 0.8, 1.05
local SHORT_OUTBOX, MAX_OUTBOX, STUCK_MS = 32, 1024, 5000
local RUN_BYTES, LEAST_BACKLOG, SERVED_MS = 4096, 8, 15000
local clock, batch_bytes, stream_bytes, partitions, first_argument = KEYS[8], ARGV[6], ARGV[7], ARGV[8], 11 + 3 * ARGV[10]
-- ARGV[9] is the last entry that this worker has forwarded here. If a failover has undone that, the entry is back in
-- the stream, and moving `forwarded` past it would drop it as a repeat.
if is_after(ARGV[9], redis.call('GET', forwarded) or '0-0') then return {0, 'undone'} end
local count = (#ARGV - first_argument + 1) / ARGUMENTS_EACH
-- The four further keys of each delayed prompt come last.
local delay_keys = FIRST_KEY + count * KEYS_EACH

local refusals = {}
for at = 11, first_argument - 1, 3 do refusals[ARGV[at]] = {failure = ARGV[at + 1], is_dead = ARGV[at + 2] ~= ''} end

local used, limit = memory_bytes()
-- The batch is in the stream too, and will leave it.
used = used and used - batch_bytes

local function has_room()
  if not used then return not refuses_writes(index) end
  -- If it is the stream that fills Redis, only forwarding can ever make room.
  return used < RESERVE * limit or (used - stream_bytes < DRAINS_BELOW * limit and used < DRAINS_UP_TO * limit)
end

-- A run stores more than its prompt. So while workers are at a backlog that may use up the room that is left, more
-- prompts of its tenant stay in the stream, where they cost least.
local function has_backlog_enough(place)
  if not used then return false end
  local tenant = string.sub(place, 1, -9)
  local waiting = place == '' and redis.call('ZCOUNT', due_next, -PLAIN, '(0')
    or redis.call('ZLEXCOUNT', tenant_queue_next, '[' .. tenant .. '\0', '(' .. tenant .. '\1')
  return waiting >= LEAST_BACKLOG and used + waiting * partitions * RUN_BYTES > RESERVE * limit
    and now_ms() - (redis.call('HGET', clock, due_next) or 0) < SERVED_MS
end

-- A flood of refusals must not bury other sessions' results. If nobody is delivering, it may grow further.
local function is_outbox_busy()
  local length = redis.call('XLEN', outbox)
  return length >= MAX_OUTBOX or (length >= SHORT_OUTBOX and age_ms(first_id(outbox, '-'), now_ms()) < STUCK_MS)
end

local function refuse(address, failure, dead_fields)
  -- The head may be damaged, which is then the failure.
  local through = redis.pcall('HGET', head, 'through')
  if type(through) == 'string' and not is_after(entry, through) then
    cancel_entry(head, outbox, session, entry, address)
  else
    redis.call('XADD', outbox, '*', 'session', session, 'to', address, 'failure', failure, 'remains', dead_fields)
  end
  notify(topics, 'outbox:', partition)
end

local function due_sets_from(done)
  local found = {}
  for number = done, count - 1 do
    local due = redis.pcall('HGET', KEYS[FIRST_KEY + number * KEYS_EACH], 'due')
    found[#found + 1] = type(due) == 'string' and due or ''
  end
  return found
end

local is_full, why = not has_room(), ''
write_even_if_full(leases)
for done = 0, count - 1 do
  local at = first_argument + done * ARGUMENTS_EACH
  select_command(FIRST_KEY + done * KEYS_EACH, at)
  local no_room, run, address, failure, dead_fields = ARGV[at + 4], ARGV[at + 5], ARGV[at + 10], ARGV[at + 15], ARGV[at + 16]
  local is_delayed = ARGV[at + 14] ~= ''
  if is_delayed then
    select_delays(delay_keys)
    delay_keys = delay_keys + 4
  end
  if was_forwarded() then
    why = 'repeat'
  else
    if run ~= '' then
      if not is_full and no_room == '' and has_backlog_enough(ARGV[at + 12]) then return {done, 'backlog'} end
      local answer = accept(is_full and no_room == '' and 'full' or no_room, unpack(ARGV, at + 5, at + 14))[1]
      if answer == 'moved' then return {done, answer, due_sets_from(done)} end
      if answer == 'full' or answer == 'overdue' then return {done, answer} end
      local refusal = refusals[answer]
      if refusal then failure, dead_fields = refusal.failure, refusal.is_dead and dead_fields or '' end
    end
    if failure ~= '' then
      if is_outbox_busy() then return {done, 'outbox'} end
      refuse(address, failure, dead_fields)
    end
    redis.call('SET', forwarded, entry)
  end
end
return {count, why}
