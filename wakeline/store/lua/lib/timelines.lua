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

-- A long block is halved. Lines of one time stay together. Times are compared as numbers, since Lua compares text by locale.
local function write_block(set, term, block)
  local times = {}
  if #block > BLOCK_BYTES then
    for time in string.gmatch(block, LINE) do times[#times + 1] = tonumber(time, 16) end
    table.sort(times)
  end
  if times[1] == times[#times] then return redis.call('ZADD', set, 0, block) end
  local middle = math.max(times[math.floor(#times / 2) + 1], times[1] + 1)
  local older, newer = {string.match(block, '^[^\n]*')}, {string.format('%s %011x', term, middle)}
  for time, name in string.gmatch(block, LINE) do table.insert(tonumber(time, 16) < middle and older or newer, time .. name) end
  write_block(set, term, table.concat(older, '\n') .. '\n')
  write_block(set, term, table.concat(newer, '\n') .. '\n')
end

-- Lines are gathered until `write_lines`, so that a script writes each block once.
local new_terms, new_lines = {}, {}

local function add_line(_, term, time, name)
  if not new_lines[term] then new_terms[#new_terms + 1], new_lines[term] = term, {} end
  table.insert(new_lines[term], {tonumber(time, 16), time, name})
end

local function write_lines(set)
  for _, term in ipairs(new_terms) do
    local lines = new_lines[term]
    table.sort(lines, function(one, other) return one[1] < other[1] end)
    while #lines > 0 do
      local old = blocks_until(set, term, lines[#lines][2], 1)[1]
      local block = {old or term .. ' 00000000000\n'}
      local from = tonumber(string.sub(block[1], #term + 2, #term + 12), 16)
      while #lines > 0 and lines[#lines][1] >= from do
        local line = table.remove(lines)
        block[#block + 1] = line[2] .. line[3] .. '\n'
      end
      if old then redis.call('ZREM', set, old) end
      write_block(set, term, table.concat(block))
    end
  end
end

local function remove_line(set, term, time, name)
  local block = blocks_until(set, term, time, 1)[1] or ''
  local first, last = string.find(block, '\n' .. time .. name .. '\n', 1, true)
  if not first then return end
  redis.call('ZREM', set, block)
  block = string.sub(block, 1, first) .. string.sub(block, last + 1)
  if string.find(block, '\n.') then redis.call('ZADD', set, 0, block) end
end

