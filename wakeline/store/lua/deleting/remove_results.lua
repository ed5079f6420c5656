-- uses: stream_ids
-- Remove results by id. An outcome that a consumer group has not acknowledged is posted again, without its text.
local stream = KEYS[1]
local KEPT = {v = true, prompt = true, session = true, run = true, key = true, status = true, usage = true, failure_kind = true}
if redis.call('EXISTS', stream) == 0 then return end
local groups = {}
for at, fields in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  groups[at] = {}
  for place = 1, #fields, 2 do groups[at][fields[place]] = fields[place + 1] end
end

for at = 2, #ARGV do
  local id, is_owed = ARGV[at], false
  local entry = redis.call('XRANGE', stream, id, id)[1]
  -- Over `maxmemory`, Redis refuses a script whose first write may grow. This one cannot.
  redis.call('XDEL', stream, id)
  for _, group in ipairs(groups) do
    if redis.call('XACK', stream, group['name'], id) == 1 or is_after(id, group['last-delivered-id']) then is_owed = true end
  end
  local blank, fields = {'text', '', 'deleted', '1'}, entry and entry[2] or {}
  for place = 1, #fields, 2 do
    local name, value = fields[place], fields[place + 1]
    if name == 'status' and value == 'waiting' then is_owed = false end
    if KEPT[name] or name == 'failure_message' then
      blank[#blank + 1] = name
      blank[#blank + 1] = KEPT[name] and value or ARGV[1]
    end
  end
  if entry and is_owed then redis.call('XADD', stream, '*', unpack(blank)) end
end
