-- Name versions as their agents' newest, unless a later deploy has named others. ARGV: stamp, agent, version...
local stamp = ARGV[1]
for at = 2, #ARGV, 2 do
  local known = redis.call('HGET', KEYS[1], ARGV[at])
  local offered = stamp .. ' ' .. ARGV[at + 1]
  -- Stamps have one width, so text compares as time does, and a tie goes the same way everywhere.
  if not known or known < offered then redis.call('HSET', KEYS[1], ARGV[at], offered) end
end
