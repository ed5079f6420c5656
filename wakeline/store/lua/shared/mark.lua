-- A write for `WAIT` to count. Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a delete.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], 1, 'PX', ARGV[1])
