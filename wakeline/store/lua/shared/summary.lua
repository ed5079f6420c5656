-- A session at one moment: some head fields, whether it is leased or waits for a person, the ends of its streams,
-- and its first delayed prompt.
local head, log, inbox, leases, asking, delayed_times = unpack(KEYS)
local session = ARGV[1]
return {
  redis.call('HMGET', head, unpack(ARGV, 2)),
  redis.call('HEXISTS', leases, session),
  redis.call('ZSCORE', asking, session) and 1 or 0,
  redis.call('XRANGE', log, '-', '+', 'COUNT', 1),
  redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1),
  redis.call('XRANGE', inbox, '-', '+', 'COUNT', 1),
  redis.call('ZRANGE', delayed_times, 0, 0, 'WITHSCORES'),
}
