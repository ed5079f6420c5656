-- Whether nothing has happened in a session for `age_ms`: no command, and no commit.
local function is_older(log, posted, age_ms)
  local before = now_ms() - age_ms
  if (tonumber(posted) or 0) > before then return false end
  if redis.call('EXISTS', log) == 0 then return true end
  local last = (redis.pcall('XREVRANGE', log, '+', '-', 'COUNT', 1) or {})[1]
  local at = last and string.match(last[2][#last[2]], '^{"parent":"%x*","at":(%d+)')
  return at ~= nil and tonumber(at) <= before
end

