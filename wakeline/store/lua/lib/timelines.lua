-- Timelines list names by time, and many share one sorted set. A member costs Redis 100 bytes, so each is a block:
-- "TERM FROM\n", then a line "TIME NAME\n" (with no space) for each name from that time up to the next block's.
-- A term names a timeline. A time is 11 hex digits. The lines of a block are in no order.
local BLOCK_BYTES, LINE = 2000, '\n(' .. string.rep('%x', 11) .. ')([^\n]*)'

local function blocks_until(set, term, time, count)
  return redis.call('ZRANGE', set, '(' .. term .. ' ' .. time .. '~', '(' .. term .. ' ', 'BYLEX', 'REV', 'LIMIT', 0, count)
end

local function first_block(set, term)
  return redis.call('ZRANGE', set, '(' .. term .. ' ', '(' .. term .. ' ~', 'BYLEX', 'LIMIT', 0, 1)[1] or ''
end

-- Lines of one time stay together. Times are compared as numbers, since Lua compares text by the server's locale.
local function halves(term, block)
  local times, older, newer = {}, {string.match(block, '^[^\n]*')}, {}
  for time in string.gmatch(block, LINE) do times[#times + 1] = tonumber(time, 16) end
  table.sort(times)
  local middle = math.max(times[math.floor(#times / 2) + 1], times[1] + 1)
  if middle > times[#times] then return block end
  for time, name in string.gmatch(block, LINE) do table.insert(tonumber(time, 16) < middle and older or newer, time .. name) end
  return table.concat(older, '\n') .. '\n', string.format('%s %011x\n', term, middle) .. table.concat(newer, '\n') .. '\n'
end

local function add_line(set, term, time, name)
  local block, newer = blocks_until(set, term, time, 1)[1], nil
  if block then redis.call('ZREM', set, block) end
  block = (block or term .. ' 00000000000\n') .. time .. name .. '\n'
  if #block > BLOCK_BYTES then block, newer = halves(term, block) end
  redis.call('ZADD', set, 0, block)
  if newer then redis.call('ZADD', set, 0, newer) end
end

local function remove_line(set, term, time, name)
  local block = blocks_until(set, term, time, 1)[1] or ''
  local first, last = string.find(block, '\n' .. time .. name .. '\n', 1, true)
  if not first then return end
  redis.call('ZREM', set, block)
  block = string.sub(block, 1, first) .. string.sub(block, last + 1)
  if string.find(block, '\n.') then redis.call('ZADD', set, 0, block) end
end

