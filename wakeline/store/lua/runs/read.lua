-- uses: timelines
-- The last `count` blocks up to `time` of some timelines: of `all` those in ARGV[4...], or only of the `shortest`.
local set, time, count, which = KEYS[1], unpack(ARGV, 1, 3)
local found, least = {}, math.huge
for at = 4, #ARGV do
  local length = which == 'shortest' and redis.call('ZLEXCOUNT', set, '(' .. ARGV[at] .. ' ', '(' .. ARGV[at] .. ' ~')
  if not length then
    found[#found + 1] = blocks_until(set, ARGV[at], time, count)
  elseif length < least then
    found, least = {blocks_until(set, ARGV[at], time, count)}, length
  end
end
return found
