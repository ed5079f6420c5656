-- The milliseconds since an entry was added, by its id. 0 for no entry.
local function age_ms(id, now)
  return id and math.max(now - tonumber(string.match(id, '%d+')), 0) or 0
end

-- The id of the first entry from `start` on, or nil.
local function first_id(stream, start)
  local entry = redis.call('XRANGE', stream, start, '+', 'COUNT', 1)[1]
  return entry and entry[1]
end

