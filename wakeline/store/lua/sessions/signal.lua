-- uses: notify clock memory stream_ids due posting current_run tombstone
-- Post a command that names its run or call. The runner drops one that is repeated or out of date.
-- `origin` is the run that it is for, or the child that it is from.
select_command(8, 3)
local signal, cancelled_run, origin = unpack(ARGV, 7, 9)
-- With `call`, it settles that call's wait, which must be of one of `kinds`, and only the first is posted.
-- `nonce` tells a resend from a second sender. A child's wait is settled in the child first, and then with `won_in_child`.
local call, kinds, nonce, is_ending, won_in_child = unpack(ARGV, 10, 14)

if was_forwarded() then return {'repeat'} end
local due, agent, run, mark = unpack(redis.call('HMGET', head, 'due', 'agent', 'run', 'ask:' .. (call or '')))
local now = now_ms()
if call then
  if not mark then return {'unknown'} end
  if mark == 'posted ' .. nonce then return {'accepted'} end
  local kind, expires, child = string.match(mark, '^(%S+) (%d+) (%S*)$')
  if not (kind and due) or is_ending ~= '' or tonumber(expires) <= now
      or redis.call('HEXISTS', head, 'cancel:' .. (run or '')) == 1 then
    return {'late'}
  end
  if not string.find(' ' .. kinds .. ' ', ' ' .. kind .. ' ', 1, true) then return {'other_kind', kind} end
  if child ~= '' and won_in_child == '' then return {'below', child} end
elseif not (due or agent) or is_for_deleted(head, entry, origin) then
  return {'missing'}
end
-- Of the choices among a run's variants that wait for a worker, the first holds.
local CHOICE = '^{"type":"choice","run":(".*"),"branch":"(%w+)","commits":(%a+)}$'
local choice_run, branch, commits = string.match(signal, CHOICE)
for _, posted in ipairs(choice_run and redis.call('XRANGE', signals, '-', '+') or {}) do
  local first = posted[2][2]
  if first == signal then return {'accepted'} end
  local first_run, first_branch, first_commits = string.match(first, CHOICE)
  if first_run == choice_run and (first_branch == branch or (commits == 'true' and first_commits == 'true')) then
    return {'chosen', first}
  end
end
-- A cancel in the prompts stream names no run, so a repeat of it could hit a later one.
local applied = entry ~= '' and cancelled_run ~= '' and 'gone:cancel-' .. entry
if applied and redis.call('HEXISTS', head, applied) == 1 then return {'accepted'} end
if due and cancelled_run ~= '' and redis.call('HEXISTS', head, 'cancel:' .. cancelled_run) == 1 then return {'late'} end
if (due or agent) ~= agent_now then return {'moved', due or agent} end

write_even_if_full(leases)
if applied then redis.call('HSET', head, applied, string.format('entry %d', now)) end
post(signals, now, 'signal', signal)
if call then redis.call('HSET', head, 'ask:' .. call, 'posted ' .. nonce) end
if cancelled_run ~= '' then mark_cancelled(head, cancelled_run, 'cancel') end
wake(due, due ~= agent_next, now)
return {'accepted'}
