-- uses: notify clock memory stream_ids due posting current_run tenant_bytes delays queueing
-- Move a session's first delayed prompt to its inbox, if its time has come. It returns how late that is.
select_command(8, 3)
select_delays(15)
write_even_if_full(leases)
local member, at = first_delayed()
local now = now_ms()
if not member or at > now then
  note_earliest()
  return {'none'}
end
local run, on_busy, agent, place = string.match(member, '^%d+ (%S+) (%S+) (%Z*)%z(.*)$')
if agent ~= agent_next then return {'agent', agent} end
local due, active = unpack(redis.call('HMGET', head, 'due', 'run'))
if due and due ~= agent_now then return {'moved', due} end

local busy = redis.call('XLEN', inbox) > 0 or (active and active ~= '')
if busy and on_busy == 'reject' then
  drop_delayed(member, run, 'busy')
else
  enqueue(run, take_delayed(member, run), on_busy, place, due, busy, now, {})
end
local has_more, next_at = first_delayed()
return {'queued', now - at, has_more and next_at <= now_ms() and 1 or 0}
