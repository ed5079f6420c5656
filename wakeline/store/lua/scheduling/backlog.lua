-- uses: clock due
-- For each agent in ARGV, whose due sets follow the wanted set in KEYS: the sessions that are due, the
-- milliseconds that the oldest has waited, and 1 if some should not be left to wait behind plain prompts.
-- An agent with no session left is forgotten.
local OVERLOOKED_MS = 250
local now, reply = now_ms(), {}

local function first_from(due, least)
  return tonumber(redis.call('ZRANGEBYSCORE', due, least, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
end

for at, agent in ipairs(ARGV) do
  local due = KEYS[at + 1]
  local score, age, presses = first_from(due, '-inf'), 0, 0
  if score then
    if score < -PLAIN then age, presses, score = now - score - LINED, 1, first_from(due, -PLAIN) end
    if score and score < 0 then age, score = math.max(age, now - score - PLAIN), first_from(due, 0) end
    if score and now - score > OVERLOOKED_MS then presses = 1 end
    reply[at] = {redis.call('ZCOUNT', due, '-inf', now), math.max(age, now - (score or now), 0), presses}
  else
    redis.call('SREM', KEYS[1], agent)
    reply[at] = {0, 0, 0}
  end
end
return reply
