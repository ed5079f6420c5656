-- uses: memory
-- Returns how full Redis is in percent, the score of the member with no name, and up to ARGV[3] sessions
-- from the score ARGV[1] on, less the first ARGV[2] of those.
local resting = KEYS[1]
local used, limit = memory_bytes()
local page = redis.call('ZRANGEBYSCORE', resting, ARGV[1], '+inf', 'WITHSCORES', 'LIMIT', ARGV[2], ARGV[3])
return {used and math.floor(100 * used / limit) or 0, redis.call('ZSCORE', resting, ''), page}
