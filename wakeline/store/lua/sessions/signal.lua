-- uses: clock stream_ids due posting current_run tombstone
-- Post a command that names its run or call. The holder drops one that is repeated or out of date.
-- `origin` is the run that it is for, or the child that it is from.
local signal, cancelled_run, origin = unpack(ARGV, 7, 9)
if was_forwarded() then return {'repeat'} end
local due, agent = unpack(redis.call('HMGET', head, 'due', 'agent'))
agent = due or agent
if not agent or is_for_deleted(head, entry, origin) then return {'missing'} end
if agent ~= agent_now then return {'moved', agent} end
local now = now_ms()
post(signals, now, 'signal', signal)
if cancelled_run ~= '' then mark_cancelled(head, cancelled_run, 'cancel') end
mark_forwarded()
wake(due, due ~= agent_next, now)
return {'accepted'}
