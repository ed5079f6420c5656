-- uses: memory
-- Returns how full Redis is in percent, the score of the member with no name, and a stretch of the list.
local resting = KEYS[1]
local used, limit = memory_bytes()
local page = redis.call('ZRANGE', resting, ARGV[1], ARGV[2], 'WITHSCORES')
return {used and math.floor(100 * used / limit) or 0, redis.call('ZSCORE', resting, ''), page}
