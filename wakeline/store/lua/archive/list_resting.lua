-- uses: clock memory stub expiry
-- Start the `resting` set, and add sessions from before it. KEYS[3...] are a head and a log for each of ARGV[2...].
-- The member with no name gets the score ARGV[1], unless it has a higher one.
local resting = KEYS[1]
write_even_if_full(KEYS[2])
for at = 2, #ARGV do
  local log = KEYS[2 * at]
  local posted, stub = unpack(redis.pcall('HMGET', KEYS[2 * at - 1], 'posted', 'archive'))
  if redis.call('EXISTS', log) == 1 then redis.call('ZADD', resting, 'NX', changed_at(log, posted, stub) or 0, ARGV[at]) end
end
redis.call('ZADD', resting, 'GT', ARGV[1], '')
