-- Record versions as their agents' newest, unless a later deploy has set others. ARGV: stamp, agent, version...
local stamp = ARGV[1]
for at = 2, #ARGV, 2 do
  local known = redis.call('HGET', KEYS[1], ARGV[at])
  local stamped = stamp .. ' ' .. ARGV[at + 1]
  -- Stamps have a fixed width, so they compare as text, and a tie is broken the same way everywhere.
  if not known or known < stamped then redis.call('HSET', KEYS[1], ARGV[at], stamped) end
end
