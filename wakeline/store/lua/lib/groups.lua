-- A stream's consumer groups, each as a table of its `XINFO` fields.
local function groups_of(stream)
  local groups = {}
  for at, fields in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    groups[at] = {}
    for place = 1, #fields, 2 do groups[at][fields[place]] = fields[place + 1] end
  end
  return groups
end
