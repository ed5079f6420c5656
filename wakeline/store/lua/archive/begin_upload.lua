-- uses: clock memory stub
-- Record an upload, and give the session a life if it has none. Returns that, the record, and its time.
local head, leases, sweeping = unpack(KEYS)
local session, token, life, what, upload_ms, is_new = unpack(ARGV)
if token ~= '' and redis.call('HGET', leases, session) ~= token then return end
write_even_if_full(leases)
if is_new == '0' then
  if redis.call('HEXISTS', head, 'format') == 0 then return end
  redis.call('HSETNX', head, 'archive', life)
  life = life_of(redis.call('HGET', head, 'archive'))
end
local until_ms = now_ms() + upload_ms
return {life, sweep_later(sweeping, until_ms, life, what, session), until_ms}
