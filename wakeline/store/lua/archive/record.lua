-- Record where the archive is, if the record is still ARGV[2]. Returns the record that holds.
local recorded = redis.call('GET', KEYS[1])
if (recorded or '') ~= ARGV[2] then return recorded or ARGV[1] end
-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1])
return ARGV[1]
