-- Whether a session has no run and no command to work on. Delayed prompts do not count.
local function is_idle(head, leases, session)
  local due, run = unpack(redis.call('HMGET', head, 'due', 'run'))
  return not due and (run or '') == '' and redis.call('HEXISTS', leases, session) == 0
end

