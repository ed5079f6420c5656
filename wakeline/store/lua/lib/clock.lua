-- How long a signal is kept, as in kernel/log/commands.py.
local SIGNAL_MS = 7 * 86400000

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

