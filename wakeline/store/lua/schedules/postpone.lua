-- uses: memory
-- Make a schedule due later in whichever of these sets has it, unless its record has changed since it was read.
local records, name, seen, due_ms = KEYS[1], unpack(ARGV)
if string.sub(redis.call('HGET', records, name) or '', 1, #seen) ~= seen then return end
write_even_if_full(records)
for at = 2, #KEYS do redis.call('ZADD', KEYS[at], 'XX', due_ms, name) end
