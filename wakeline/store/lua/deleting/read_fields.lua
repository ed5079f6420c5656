-- The entries of a stream after one id and up to another, each as its id and the values of the fields in ARGV[4...].
-- Returns 1 first if the page is full. Only `step` entries are read at a time, since they may be large.
local after, last, step = unpack(ARGV, 1, 3)
local MAX_ENTRIES, MAX_BYTES, MAX_VALUE_BYTES = 256, 4194304, 65536
local places, rows, bytes = {}, {}, 0
for at = 4, #ARGV do places[ARGV[at]] = at - 2 end
if redis.call('TYPE', KEYS[1]).ok ~= 'stream' then return {0, rows} end
while #rows < MAX_ENTRIES and bytes < MAX_BYTES do
  -- No id can follow the highest.
  if after == last or after == '18446744073709551615-18446744073709551615' then return {0, rows} end
  local page = redis.call('XRANGE', KEYS[1], '(' .. after, last, 'COUNT', step)
  if #page == 0 then return {0, rows} end
  for _, entry in ipairs(page) do
    local row, fields = {entry[1]}, entry[2]
    for place = 2, #ARGV - 2 do row[place] = '' end
    for at = 1, #fields, 2 do
      local place, size = places[fields[at]], #fields[at + 1]
      if place and size <= MAX_VALUE_BYTES then row[place] = fields[at + 1] end
      bytes = bytes + size
    end
    rows[#rows + 1], after = row, entry[1]
  end
end
return {1, rows}
