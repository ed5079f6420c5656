-- uses: notify clock memory stream_ids due posting tombstone lapsed marks
-- Post a signal for the calls that wait for `name`, now or later. `kept` is its mark: see kernel/log/marks.py.
select_command(8, 3)
local signal, id, name, kept, key, digest, key_ms, max_count, max_bytes = unpack(ARGV, 7, 15)

if was_forwarded() then return {'repeat'} end
local format, due, agent, posted, keyed, others, hears = unpack(redis.call(
  'HMGET', head, 'format', 'due', 'agent', 'posted', 'signal:' .. key, 'kept', 'hears:' .. name))
if redis.call('HEXISTS', head, 'gone:' .. id) == 1 then return {'accepted'} end
if not format or is_for_deleted(head, entry, id) then return {'missing'} end
local now = now_ms()
local first_digest, at = string.match(keyed or '', '(%S+) (%d+)')
if at and now - at < math.max(SIGNAL_MS, tonumber(key_ms)) then
  return {first_digest == digest and 'known' or 'key_conflict'}
end

-- One that a call waits for carries accepted work on. An entry of the prompts stream takes its room already.
local waits, on_their_way = string.match(hears or '0 0', '(%d+) (%d+)')
if waits == on_their_way then
  local count, bytes = 0, tonumber(string.match(kept, '%d+$'))
  for sent, size in string.gmatch(others or '', ':(%d+):(%d+)') do
    if now - sent < SIGNAL_MS then count, bytes = count + 1, bytes + size end
  end
  if count >= tonumber(max_count) or bytes > tonumber(max_bytes) then return {'too_many'} end
  if entry == '' and is_in_reserve(index) then return {'full'} end
end
if (due or agent or '') ~= agent_now then return {'moved', due or agent or ''} end

write_even_if_full(leases)
drop_lapsed(head, tonumber(posted) or 0, now, tonumber(key_ms))
set_mark(head, 'hears', name, 'posted')
redis.call('HSET', head, 'gone:' .. id, string.format('signal %d', now))
if key ~= '' then redis.call('HSET', head, 'signal:' .. key, string.format('%s %d', digest, now)) end
set_mark(head, 'kept', id, kept)
post(signals, now, 'signal', signal)
-- A session that has had no run belongs to no agent yet. Its first worker finds the signal.
if due or agent then wake(due, due ~= agent_next, now) end
return {'accepted'}
