-- Adds up pairs of a field and an amount, so that each field is written once.
local sums = {}

local function add(first, last)
  for at = first, last, 2 do sums[ARGV[at]] = (sums[ARGV[at]] or 0) + ARGV[at + 1] end
end

local function write_sums(hash)
  for field, amount in pairs(sums) do redis.call('HINCRBY', hash, field, string.format('%.0f', amount)) end
end
