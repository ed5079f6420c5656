-- uses: clock stream_ids due posting
-- Post the first decision on a call that waits for a person. `nonce` tells a resend from a second decision.
-- The mark of an open call is its kind, its expiry and the child that it comes from, if any. That child
-- says which decision is first, so it is asked before. `won_below` is set once it has been.
local signal, call, decision, nonce, called_off, won_below = unpack(ARGV, 7, 12)
if was_forwarded() then return {'repeat'} end
local due, run, ask = unpack(redis.call('HMGET', head, 'due', 'run', 'ask:' .. call))
if not ask then return {'unknown'} end
if ask == 'posted ' .. nonce then return {'first'} end
local now = now_ms()
local kind, expires, child = string.match(ask, '^(%S+) (%d+) (%S*)$')
if not (kind and due) or called_off ~= '' or tonumber(expires) <= now
    or redis.call('HEXISTS', head, 'cancel:' .. run) == 1 then
  mark_forwarded()
  return {'late'}
end
if decision == 'approve' and kind ~= 'approval' then return {'needs_answer'} end
if child ~= '' and won_below == '' then return {'below', child} end
if due ~= agent_now then return {'moved', due} end
post(signals, now, 'signal', signal)
redis.call('HSET', head, 'ask:' .. call, 'posted ' .. nonce)
mark_forwarded()
wake(due, due ~= agent_next, now)
return {'first'}
