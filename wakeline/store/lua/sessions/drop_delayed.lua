-- uses: notify clock memory stream_ids due posting tenant_bytes delays
-- Cancel a prompt, if it is still delayed.
select_command(8, 3)
select_delays(15)
local run = ARGV[7]
if redis.call('HGET', head, 'dropped:' .. run) then return {'late'} end
if redis.call('HEXISTS', prompts, run) == 0 then return {'missing'} end
write_even_if_full(leases)
for _, member in ipairs(redis.call('ZRANGE', times, 0, -1)) do
  if string.match(member, '^%d+ (%S+)') == run then drop_delayed(member, run, 'cancel') end
end
return {'dropped'}
