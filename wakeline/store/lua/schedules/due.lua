-- Up to `most` due schedules of each due set, as names and records, and the earliest time in any of the sets.
local records, now, most = KEYS[1], tonumber(ARGV[1]), ARGV[2]
local found, earliest = {}, false
for at = 2, #KEYS do
  local first = tonumber(redis.call('ZRANGE', KEYS[at], 0, 0, 'WITHSCORES')[2])
  if first then earliest = math.min(first, earliest or first) end
  if first and first <= now then
    for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[at], '-inf', ARGV[1], 'LIMIT', 0, most)) do
      local record = redis.call('HGET', records, name)
      if record then found[#found + 1] = {name, record} else redis.call('ZREM', KEYS[at], name) end
    end
  end
end
return {found, earliest}
