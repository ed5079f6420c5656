-- Add an entry to the dead stream, which keeps up to ARGV[1] entries and MAX_BYTES. Returns its id.
-- If the stream is full, the oldest make room when ARGV[2] is 1. Otherwise nothing is added.
local dead, most, may_evict = KEYS[1], tonumber(ARGV[1]), ARGV[2] == '1'
local MAX_BYTES = 33554432
local size = 0
for _, word in ipairs(ARGV) do size = size + #word end

-- Measuring takes time, and only entries that are larger than their share can use the bytes up.
local function measured_bytes()
  return size * most > MAX_BYTES and tonumber(redis.pcall('MEMORY', 'USAGE', dead, 'SAMPLES', 0) or 0) or 0
end

if not may_evict and (redis.call('XLEN', dead) >= most or measured_bytes() + size > MAX_BYTES) then return end
-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a trim.
redis.call('XTRIM', dead, 'MAXLEN', '~', most)
local id = redis.call('XADD', dead, '*', unpack(ARGV, 3))
local bytes = may_evict and measured_bytes() or 0
if bytes > MAX_BYTES then
  redis.call('XTRIM', dead, 'MAXLEN', math.floor(redis.call('XLEN', dead) * MAX_BYTES / bytes))
end
return id
