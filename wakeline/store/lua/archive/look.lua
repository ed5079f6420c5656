-- uses: idle
-- The head of a session that is idle. Any other leaves the `resting` set, until it is idle again.
local head, leases, resting, files = unpack(KEYS)
local session = ARGV[1]
local fields = redis.call('HMGET', head, 'format', 'seq', 'commit', 'agent', 'archive', 'posted', 'ephemeral')
if fields[1] and fields[2] and not fields[7] and is_idle(head, leases, session) then
  fields[7] = redis.call('EXISTS', files)
  return fields
end
redis.call('ZREM', resting, session)
