-- The open run, or else the next to start. Runs that are cancelled already are skipped, as a worker would skip
-- them, unless no other is left.
local function current_run(head, inbox)
  local run, first = redis.call('HGET', head, 'run'), '-'
  if run == '' then run = false end
  while not run or redis.call('HEXISTS', head, 'cancel:' .. run) == 1 do
    local entry = redis.call('XRANGE', inbox, first, '+', 'COUNT', 1)[1]
    if not entry then break end
    run, first = entry[2][2], '(' .. entry[1]
  end
  return run
end

-- The cancel signal covers a prompt that the runner has read. This mark covers one that it has not.
local function mark_cancelled(head, run, reason)
  local started, ended, unwinding = unpack(redis.call('HMGET', head, 'start:' .. run, 'end:' .. run, 'unwinding:' .. run))
  if started and not (ended or unwinding) then redis.call('HSETNX', head, 'cancel:' .. run, reason) end
end

