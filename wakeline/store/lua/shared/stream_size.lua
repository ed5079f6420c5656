-- uses: clock stream_age
-- A stream's length, and the age of its first entry in milliseconds. The entry itself may be large.
if redis.call('TYPE', KEYS[1]).ok ~= 'stream' then return {0, 0} end
return {redis.call('XLEN', KEYS[1]), age_ms(first_id(KEYS[1], '-'), now_ms())}
