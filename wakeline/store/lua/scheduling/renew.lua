-- uses: clock
-- Extend leases. After the leases hash, KEYS holds a head and a due set for each; after the lease's
-- length, ARGV holds a session and a token. Returns for each the id of its last command, or -1 if lost.
local leases = KEYS[1]
local ends = now_ms() + tonumber(ARGV[1])

-- Over `maxmemory`, Redis refuses a script whose first write may grow. This one cannot, and deletes nothing.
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
