-- Add a block of checksums to a stream's search index (see finder.py), and drop the blocks of trimmed entries.
local finder = KEYS[1]
local oldest, after, last, labels = unpack(ARGV)
local SECONDS = 86400
-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
redis.call('XTRIM', finder, 'MINID', oldest)
-- Another deleter may have been first.
redis.pcall('XADD', finder, last, 'after', after, 'labels', labels)
redis.call('EXPIRE', finder, SECONDS)
