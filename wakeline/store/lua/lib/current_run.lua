-- The run that is on, or else the next to start. One that is cancelled already is passed over, as it would
-- be once a worker has seen that, unless none is left.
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

-- A signal reaches a prompt that the holder has read, and this mark one that it has not.
local function mark_cancelled(head, run, reason)
  local started, ended = unpack(redis.call('HMGET', head, 'start:' .. run, 'end:' .. run))
  if started and not ended then redis.call('HSETNX', head, 'cancel:' .. run, reason) end
end

