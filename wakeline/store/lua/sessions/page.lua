-- uses: stub
-- A stream's entries from `first` to `last`: as many as fit `count` and `room`, in bytes.
-- It also returns their size, and that of the entry that did not fit, or 0.
-- For a log, KEYS[2] is the head. If `first` is in the archive, it returns only the head's stub.
local first, last, count, room = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local stub = KEYS[2] and redis.pcall('HGET', KEYS[2], 'archive')
if type(stub) == 'string' and archived_seq(stub) >= math.max(first, 1) then return {{}, 0, 0, stub} end
local page, bytes = {}, 0
while #page < count do
  -- One at a time, since nothing tells an entry's size before it is read.
  local entry = redis.call('XRANGE', KEYS[1], first, last, 'COUNT', 1)[1]
  if not entry then break end
  local size = 0
  for _, field in ipairs(entry[2]) do size = size + #field end
  if bytes + size > room then return {page, bytes, size} end
  page[#page + 1], bytes, first = entry, bytes + size, '(' .. entry[1]
  -- No id can follow the highest.
  if entry[1] == '18446744073709551615-18446744073709551615' then break end
end
return {page, bytes, 0}
