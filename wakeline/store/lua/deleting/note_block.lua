-- Add a block to a stream's finder, and drop those of entries that have been trimmed.
local finder = KEYS[1]
local oldest, after, last, labels = unpack(ARGV)
local SECONDS = 86400
-- Over `maxmemory`, Redis refuses a script whose first write may grow. This one cannot.
redis.call('XTRIM', finder, 'MINID', oldest)
-- Another deleter may have been first.
redis.pcall('XADD', finder, last, 'after', after, 'labels', labels)
redis.call('EXPIRE', finder, SECONDS)
