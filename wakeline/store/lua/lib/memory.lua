-- How full Redis is, as a share of `maxmemory`. From RESERVE on, no new work is taken. From OVERDRAFT on, no
-- accepted prompt starts either. Runs in progress always go on, since only they can free their slots and senders.
-- A script that takes new work reads `INFO memory`, for about 20 microseconds. That is exact, concerns the right master
-- of a Cluster, and costs no round trip.
local RESERVE, OVERDRAFT = 0.9, 1.1

-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a no-op delete.
local function write_even_if_full(hash)
  redis.call('HDEL', hash, '')
end

-- This write may add data, and changes nothing. It tells only as a script's first.
local function refuses_writes(sorted_set)
  local answer = redis.pcall('ZADD', sorted_set, 'XX', 0, '')
  return type(answer) == 'table' and string.find(answer.err, 'OOM') ~= nil
end

-- The bytes that count towards `maxmemory`, and that limit. Nothing if there is none, or the server will not say.
local function memory_bytes()
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return end
  local used, limit = string.match(info, 'used_memory:(%d+)'), tonumber(string.match(info, 'maxmemory:(%d+)') or 0)
  if used and limit > 0 then return used - (string.match(info, 'mem_not_counted_for_evict:(%d+)') or 0), limit end
end

local function is_in_reserve(sorted_set)
  local used, limit = memory_bytes()
  if used then return used >= RESERVE * limit end
  return refuses_writes(sorted_set)
end

local function is_overdrawn(sorted_set)
  if not refuses_writes(sorted_set) then return false end
  local used, limit = memory_bytes()
  return not used or used >= OVERDRAFT * limit
end

