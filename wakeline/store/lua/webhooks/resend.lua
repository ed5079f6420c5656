-- uses: clock
-- Make these posts due now, with their failures forgotten. One that is in flight is left alone.
local _, due, state = unpack(KEYS)
local now = string.format('%d', now_ms())
for _, id in ipairs(ARGV) do
  if redis.call('HEXISTS', state, 'holder:' .. id) == 0 then
    redis.call('HDEL', state, 'failures:' .. id)
    redis.call('ZADD', due, now, id)
  end
end
