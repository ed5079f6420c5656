-- uses: notify clock memory stream_ids due posting current_run tombstone lapsed tenant_bytes delays queueing accepting idle marks stub
-- Append a rewind to the log of an idle session, which has no lease holder to ask. A retry's prompt is accepted
-- in the same step, so that no crash can leave the old prompt gone and the new one unsent.
select_command(8, 6)
local log, feed, resting = unpack(KEYS, 15, 17)
local parent, id, seq, body, agent = unpack(ARGV, 21, 25)
local run = ARGV[11]
local last, has_prompt = unpack(redis.call('HMGET', head, 'commit', 'start:' .. run))
local stored = run == '' and redis.call('XRANGE', log, seq, seq)[1]
if has_prompt or (stored and stored[2][2] == id) then return {'accepted'} end
if last ~= parent or not is_idle(head, leases, session) then return {'changed'} end
if is_in_reserve(index) then return {'full'} end
if run ~= '' then
  local answer = accept(unpack(ARGV, 10, 20))
  if answer[1] ~= 'accepted' then return answer end
else
  note_resting(resting, session, now_ms())
end
redis.call('XADD', log, seq .. '-0', 'commit', id, 'body', body)
redis.call('HSET', head, 'commit', id, 'seq', seq)
if agent ~= '' then redis.call('HSET', head, 'agent', agent) end
for at = 26, #ARGV, 3 do set_mark(head, unpack(ARGV, at, at + 2)) end
local tenant = redis.call('HGET', head, 'tenant')
if tenant then count_bytes(head, tenant_bytes, tenant, #body) end
redis.call('XADD', feed, '*', 'session', session)
notify(topics, 'session:' .. session, '')
return {'accepted'}
