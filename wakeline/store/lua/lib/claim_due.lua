-- Take up to `count` members of a sorted set whose time has come, and make them due again after `ms`.
local function claim_due(set, now, count, ms)
  local members = redis.call('ZRANGE', set, '-inf', now, 'BYSCORE', 'LIMIT', 0, count)
  for _, member in ipairs(members) do
    -- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
    redis.call('ZREM', set, member)
    redis.call('ZADD', set, now + ms, member)
  end
  return members
end

