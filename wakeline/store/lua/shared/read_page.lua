-- A stream's first entries, or those from ARGV[3]: up to ARGV[1] of them, and no more once they hold ARGV[2] bytes.
local page, bytes, first = {}, 0, ARGV[3] or '-'
-- No id can follow the highest.
local PAST_THE_END = '(18446744073709551615-18446744073709551615'
while #page < tonumber(ARGV[1]) and bytes < tonumber(ARGV[2]) and first ~= PAST_THE_END do
  local entry = redis.call('XRANGE', KEYS[1], first, '+', 'COUNT', 1)[1]
  if not entry then break end
  for _, field in ipairs(entry[2]) do bytes = bytes + #field end
  page[#page + 1], first = entry, '(' .. entry[1]
end
return page
