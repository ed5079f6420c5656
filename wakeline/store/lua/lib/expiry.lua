-- The time of a session's last command or commit. Nil if its log is damaged.
local function changed_at(log, posted, stub)
  local at = archived_ms(stub)
  if redis.call('EXISTS', log) == 1 then
    local last = (redis.pcall('XREVRANGE', log, '+', '-', 'COUNT', 1) or {})[1]
    at = tonumber(last and string.match(last[2][#last[2]], '^{"parent":"%x*","at":(%d+)') or '')
  end
  return at and math.max(at, tonumber(posted) or 0)
end

-- Whether nothing has happened in a session for `age_ms`.
local function is_older(log, posted, stub, age_ms)
  local before = now_ms() - age_ms
  return (tonumber(posted) or 0) <= before and (changed_at(log, posted, stub) or math.huge) <= before
end

