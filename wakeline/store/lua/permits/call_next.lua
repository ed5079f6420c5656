-- uses: clock permits/account permits/queue
-- Wake the calls at the front of the queue for which there will soon be room. Room stays reserved for a woken
-- (`called`) ticket until its run asks again. Returns the milliseconds until the next poll, or -1 if the account is
-- no longer slowed; the queue's length; and the tickets whose sessions are to be woken.
local lead_ms, kept_ms = tonumber(ARGV[6]), tonumber(ARGV[7])
local MAX_CALLED, LONGEST_REST_MS, FIGURE_KEPT_MS = 256, 1000, 5000

-- A worker with looser limits, or none, would wake runs that their own worker sends back, again and again.
-- So the queue uses the strictest limits of the workers that have polled it lately. 0 is no limit.
local function strictest(name, own, stricter)
  local other, until_ms = string.match(redis.call('HGET', pace, name) or '0 0', '^(%S+) (%d+)$')
  other = tonumber(until_ms) > now and tonumber(other) or 0
  if other > 0 and (own == 0 or stricter(own, other) ~= own) then return other end
  if own > 0 then redis.call('HSET', pace, name, string.format('%.3f %d', own, now + FIGURE_KEPT_MS)) end
  return own
end
gap_ms = strictest('line_gap', gap_ms, math.max)
max_tokens = strictest('line_tokens', max_tokens, math.min)
max_calls = strictest('line_calls', max_calls, math.min)

-- The first wake-up may have been lost with its worker, so expired tickets are woken once more.
local wake = redis.call('ZRANGE', called, '-inf', now, 'BYSCORE')
for _, ticket in ipairs(wake) do
  redis.call('ZREM', called, ticket)
  redis.call('HDEL', tickets, ticket)
end

local load, rest_ms = load_with_called(), 0
for _ = redis.call('ZCARD', called) + 1, MAX_CALLED do
  local ticket, tenant = front()
  if not ticket then
    rest_ms = LONGEST_REST_MS
    break
  end
  local tokens = read_ticket(ticket)
  local start, reason = start_after(load, tokens)
  if start > now + lead_ms then
    redis.call('HSET', pace, 'reason', reason)
    rest_ms = math.min(start - now - lead_ms, LONGEST_REST_MS)
    break
  end
  redis.call('ZADD', called, now + kept_ms, ticket)
  dequeue(ticket)
  redis.call('ZADD', tenants, 'XX', next_number(tenant), tenant)
  add_to(load, tokens)
  wake[#wake + 1] = ticket
end

keep_keys()
local length = redis.call('ZCARD', queue)
if length == 0 and redis.call('ZCARD', called) == 0 and not is_recovering(now) then
  redis.call('ZREM', slowed, account)
  return {-1, 0, wake}
end
return {math.ceil(rest_ms), length, wake}
