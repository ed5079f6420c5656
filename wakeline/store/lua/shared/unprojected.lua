-- uses: groups
-- The start of the feed entries that a view has not acknowledged, as a bound for `XRANGE`.
if redis.call('EXISTS', KEYS[1]) == 0 then return '-' end
for _, group in ipairs(groups_of(KEYS[1])) do
  if group['name'] == ARGV[1] then
    return group['pending'] > 0 and redis.call('XPENDING', KEYS[1], ARGV[1])[2] or '(' .. group['last-delivered-id']
  end
end
return '-'
