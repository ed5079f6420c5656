-- Where a view's unfinished part of the feed begins.
if redis.call('EXISTS', KEYS[1]) == 0 then return '-' end
for _, fields in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  local group = {}
  for at = 1, #fields, 2 do group[fields[at]] = fields[at + 1] end
  if group['name'] == ARGV[1] then
    return group['pending'] > 0 and redis.call('XPENDING', KEYS[1], ARGV[1])[2] or '(' .. group['last-delivered-id']
  end
end
return '-'
