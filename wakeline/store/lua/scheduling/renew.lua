-- uses: clock
-- Extend leases. KEYS: the leases hash, then a head and a due set for each lease. ARGV: the lease's length, then a
-- session and a token for each. Returns for each the id of its last command, or -1 if the lease is lost.
local leases = KEYS[1]
local ends = now_ms() + tonumber(ARGV[1])

-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a no-op delete.
redis.call('HDEL', leases, '')

local reply = {}
for at = 2, #KEYS, 2 do
  local posted = -1
  if redis.call('HGET', leases, ARGV[at]) == ARGV[at + 1] then
    redis.call('ZADD', KEYS[at + 1], 'XX', ends, ARGV[at])
    -- One damaged head must not cost the others their leases.
    posted = tonumber(redis.pcall('HGET', KEYS[at], 'posted')) or -1
  end
  reply[#reply + 1] = posted
end
return reply
