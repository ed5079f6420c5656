-- uses: clock stub expiry
-- KEYS holds a head and a log for each session, and ARGV an agent and its retention for each agent.
-- Returns the index and the agent of each session that is idle and past its retention.
local retentions, found = {}, {}
for at = 1, #ARGV, 2 do retentions[ARGV[at]] = tonumber(ARGV[at + 1]) end
for at = 1, #KEYS, 2 do
  local agent, due, delayed, posted, stub = unpack(redis.pcall('HMGET', KEYS[at], 'agent', 'due', 'delayed', 'posted', 'archive'))
  if agent and retentions[agent] and not (due or delayed) and is_older(KEYS[at + 1], posted, stub, retentions[agent]) then
    found[#found + 1] = {(at - 1) / 2, agent}
  end
end
return found
