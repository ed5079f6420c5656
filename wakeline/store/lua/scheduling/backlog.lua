-- uses: clock due
-- KEYS are the `wanted` set, then a due set for each agent in ARGV. Returns for each: how many sessions are due, the
-- milliseconds that the oldest has waited, and 1 if it has a tenant queue or an overdue run in progress.
-- An agent with no session left is removed from `wanted`.
local OVERDUE_MS = 250
local now, reply = now_ms(), {}

local function first_from(due, least)
  return tonumber(redis.call('ZRANGEBYSCORE', due, least, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
end

for at, agent in ipairs(ARGV) do
  local due = KEYS[at + 1]
  local score, age, is_urgent = first_from(due, '-inf'), 0, 0
  if score then
    if score < -PLAIN then age, is_urgent, score = now - score - TENANT, 1, first_from(due, -PLAIN) end
    if score and score < 0 then age, score = math.max(age, now - score - PLAIN), first_from(due, 0) end
    if score and now - score > OVERDUE_MS then is_urgent = 1 end
    reply[at] = {redis.call('ZCOUNT', due, '-inf', now), math.max(age, now - (score or now), 0), is_urgent}
  else
    redis.call('SREM', KEYS[1], agent)
    reply[at] = {0, 0, 0}
  end
end
return reply
