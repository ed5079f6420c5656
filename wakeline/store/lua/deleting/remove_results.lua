-- uses: stream_ids groups
-- Remove results by id. An outcome that a consumer group has not acknowledged is posted again, without its text.
local stream = KEYS[1]
local KEPT = {v = true, prompt = true, session = true, run = true, key = true, status = true, usage = true, failure_kind = true}
if redis.call('EXISTS', stream) == 0 then return end
local groups = groups_of(stream)

for at = 2, #ARGV do
  local id, is_unacked = ARGV[at], false
  local entry = redis.call('XRANGE', stream, id, id)[1]
  -- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
  redis.call('XDEL', stream, id)
  for _, group in ipairs(groups) do
    if redis.call('XACK', stream, group['name'], id) == 1 or is_after(id, group['last-delivered-id']) then is_unacked = true end
  end
  local redacted, fields = {'text', '', 'deleted', '1'}, entry and entry[2] or {}
  for place = 1, #fields, 2 do
    local name, value = fields[place], fields[place + 1]
    if name == 'status' and value == 'waiting' then is_unacked = false end
    if KEPT[name] or name == 'failure_message' then
      redacted[#redacted + 1] = name
      redacted[#redacted + 1] = KEPT[name] and value or ARGV[1]
    end
  end
  if entry and is_unacked then redis.call('XADD', stream, '*', unpack(redacted)) end
end
