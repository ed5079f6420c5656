-- uses: clock stub idle tenant_bytes
-- Let go of a log up to the commit `seq`, whose segment is in the archive. Returns 0 if the segment is not needed.
local head, log, leases, sweeping, tenant_bytes = unpack(KEYS)
local session, record, until_ms, before, after, seq, commit, size = unpack(ARGV)
local stub, tenant, bytes = unpack(redis.call('HMGET', head, 'archive', 'tenant', 'bytes'))
if stub == after then return 1 end
-- A record that is due, or has been claimed, may have lost its object.
local has_lapsed = tonumber(redis.call('ZSCORE', sweeping, record) or 0) ~= tonumber(until_ms) or tonumber(until_ms) <= now_ms()
redis.call('ZREM', sweeping, record)
local last = redis.call('XRANGE', log, seq, seq)[1]
if has_lapsed or stub ~= before or not is_idle(head, leases, session) or not last or last[2][2] ~= commit then
  -- The put may have landed after a sweep. If this is a resend whose segment is in use, the sweep spares it.
  redis.call('ZADD', sweeping, 0, record)
  return 0
end
redis.call('XTRIM', log, 'MINID', seq .. '-1')
if redis.call('XLEN', log) == 0 then redis.call('DEL', log) end
redis.call('HSET', head, 'archive', after)
if tenant then
  count_bytes(head, tenant_bytes, tenant, -math.max(math.min(size, bytes - SESSION_BYTES), 0))
else
  redis.call('HDEL', head, 'bytes')
end
return 1
