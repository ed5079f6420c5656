-- uses: notify clock memory stream_ids due posting current_run tombstone lapsed tenant_bytes delays queueing accepting
-- Accept one prompt: a client's, a parent's, or an entry of the prompts stream that overtakes others.
select_command(8, 6)
select_delays(15)
if was_forwarded() then return {'repeat'} end
local no_room, address, mark = ARGV[10], ARGV[16], ARGV[17]
-- A child is part of a run that was accepted.
if not is_from_parent(address, mark) and is_in_reserve(index) then no_room = 'full' end
write_even_if_full(leases)
return accept(no_room, unpack(ARGV, 11, 20))
