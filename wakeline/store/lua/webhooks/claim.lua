-- uses: clock memory groups stream_age
-- Renew this worker's leases on ARGV[6...], then lease retries that are due, and new entries in the room left.
-- Returns both lists, the last id read, the milliseconds until the next is due, and the oldest entry's age.
local stream, due, state = unpack(KEYS)
local group_name, worker, lease_ms = unpack(ARGV, 1, 3)
local room, retry_room, now = tonumber(ARGV[4]), tonumber(ARGV[5]), now_ms()
write_even_if_full(state)

local function lease(id)
  redis.call('ZADD', due, string.format('%d', now + lease_ms), id)
  redis.call('HSET', state, 'holder:' .. id, worker)
end

local last_read
for _, group in ipairs(redis.call('EXISTS', stream) == 1 and groups_of(stream) or {}) do
  if group['name'] == group_name then last_read = group['last-delivered-id'] end
end
if not last_read then
  last_read = '0-0'
  redis.call('XGROUP', 'CREATE', stream, group_name, last_read, 'MKSTREAM')
end

for at = 6, #ARGV do
  if redis.call('HGET', state, 'holder:' .. ARGV[at]) == worker then lease(ARGV[at]) end
end

local retries, new = {}, {}
if retry_room > 0 then
  retries = redis.call('ZRANGEBYSCORE', due, '-inf', string.format('%d', now), 'LIMIT', 0, retry_room)
end
for _, id in ipairs(retries) do lease(id) end
if room > #retries then
  local found = redis.call('XREADGROUP', 'GROUP', group_name, 'pool', 'COUNT', room - #retries, 'STREAMS', stream, '>')
  for at, entry in ipairs(found and found[1] and found[1][2] or {}) do
    new[at], last_read = entry[1], entry[1]
    lease(entry[1])
  end
end

local next_due = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
local oldest = redis.call('XPENDING', stream, group_name)[2] or first_id(stream, '(' .. last_read)
return {retries, new, last_read, next_due and math.max(next_due - now, 0) or -1, age_ms(oldest, now)}
