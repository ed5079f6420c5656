-- A session at one moment: some head fields, whether it is leased or waits for a person, and the ends of its streams.
local head, log, inbox, leases, asking = unpack(KEYS)
local session = ARGV[1]
return {
  redis.call('HMGET', head, unpack(ARGV, 2)),
  redis.call('HEXISTS', leases, session),
  redis.call('ZSCORE', asking, session) and 1 or 0,
  redis.call('XRANGE', log, '-', '+', 'COUNT', 1),
  redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1),
  redis.call('XRANGE', inbox, '-', '+', 'COUNT', 1),
}
