-- uses: clock
-- If a session has been deleted, have its text looked for again.
local head, deleting = unpack(KEYS)
if redis.pcall('HEXISTS', head, 'through') == 1 then redis.call('ZADD', deleting, now_ms(), ARGV[1]) end
