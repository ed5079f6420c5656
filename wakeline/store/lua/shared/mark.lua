-- A write for `WAIT` to count. Over `maxmemory`, Redis refuses a script whose first write may grow. This one cannot.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], 1, 'PX', ARGV[1])
