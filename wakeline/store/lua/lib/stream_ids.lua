-- Ids are compared as digits, because a Lua number cannot hold all 64 bits of either part.
local function is_after(id, other)
  local ms, count = string.match(id, '(%d+)-(%d+)')
  local other_ms, other_count = string.match(other, '(%d+)-(%d+)')
  local a, b = ms, other_ms
  if ms == other_ms then a, b = count, other_count end
  if #a ~= #b then return #a > #b end
  return a > b
end

