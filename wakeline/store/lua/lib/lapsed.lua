-- Drop a head's expired idempotency keys and `gone:` fields. This reads the whole head, so only the first prompt in
-- each period of `key_ms` does it.
local function drop_lapsed(head, posted, now, key_ms)
  if math.floor(posted / key_ms) == math.floor(now / key_ms) then return end
  local lives, fields = {key = key_ms, signal = math.max(key_ms, SIGNAL_MS), gone = math.max(key_ms, TOMBSTONE_MS)}, redis.call('HGETALL', head)
  for at = 1, #fields, 2 do
    local life = lives[string.match(fields[at], '^%a*')]
    if life and now - string.match(fields[at + 1], '%d+$') >= life then redis.call('HDEL', head, fields[at]) end
  end
end

