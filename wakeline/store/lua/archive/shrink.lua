-- uses: clock stream_ids tombstone lapsed stub idle
-- Make a stub of the head of a session whose whole log is archived, and take it out of the `resting` set.
-- Resends and deletes go by the marks of ended runs and waits. So these go only if the session is still at
-- `forgets_at`, which is "SEQ POSTED", and the last run's never does.
-- With any left that could go later, the session stays in the set.
local head, leases, resting = unpack(KEYS, 1, 3)
local session, key_ms, forgets_at, again_at = unpack(ARGV)
local SCRATCH = {run = true, worker = true, place = true, descendants = true, crash = true, crashes = true}
local seq, stub, posted = unpack(redis.call('HMGET', head, 'seq', 'archive', 'posted'))
if not seq or archived_seq(stub) ~= tonumber(seq) or not is_idle(head, leases, session) then return end
redis.call('ZREM', resting, session)
redis.call('UNLINK', unpack(KEYS, 4))
drop_lapsed(head, -1, now_ms(), tonumber(key_ms))

local flat, fields, last_end = redis.call('HGETALL', head), {}, 0
for at = 1, #flat, 2 do
  fields[flat[at]] = flat[at + 1]
  if string.find(flat[at], '^end:') then last_end = math.max(last_end, tonumber(flat[at + 1])) end
end
local keyed = {}
for field, value in pairs(fields) do
  if string.find(field, '^key:') then keyed[string.match(value, '^%S+')] = true end
end
-- It is written anew, since a hash that was once large stays so.
redis.call('DEL', head)
local has_more = false
for at = 1, #flat, 2 do
  local field, value = flat[at], flat[at + 1]
  local mark, name = string.match(field, '^(%a+):(.*)')
  local is_old = mark == 'ask' or field == 'creator' or (mark == 'end' and tonumber(value) < last_end)
  local is_forgotten = is_old and forgets_at == seq .. ' ' .. (posted or 0) and not keyed[name or '']
  if not (SCRATCH[field] or (mark == 'start' and fields['end:' .. name]) or is_forgotten) then
    redis.call('HSET', head, field, value)
    has_more = has_more or is_old or mark == 'key' or mark == 'signal' or mark == 'gone'
  end
end
if has_more then redis.call('ZADD', resting, again_at, session) end
