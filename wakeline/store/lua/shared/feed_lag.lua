-- uses: clock stream_age groups
-- For each view that follows the feed: its name, and the age in milliseconds of the oldest entry that it
-- has not acknowledged. The view ARGV[1] is listed even if it has no consumer group yet.
local feed, now, reply = KEYS[1], now_ms(), {}
if redis.call('TYPE', feed).ok ~= 'stream' then return reply end

local is_listed = false
for _, group in ipairs(groups_of(feed)) do
  local oldest = group['pending'] > 0 and redis.call('XPENDING', feed, group['name'])[2]
    or first_id(feed, '(' .. group['last-delivered-id'])
  reply[#reply + 1] = {group['name'], age_ms(oldest, now)}
  is_listed = is_listed or group['name'] == ARGV[1]
end
if not is_listed then reply[#reply + 1] = {ARGV[1], age_ms(first_id(feed, '-'), now)} end
return reply
