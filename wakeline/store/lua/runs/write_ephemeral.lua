-- uses: memory timelines run_index
-- Write the runs of an ephemeral child, if its log still ends at the commit ARGV[1]. Each is an id and a record.
local head, runs, timelines = unpack(KEYS)
if redis.call('HGET', head, 'commit') ~= ARGV[1] then return end
write_even_if_full(runs)
for at = 2, #ARGV, 2 do
  remove_run(runs, timelines, ARGV[at])
  add_run(runs, timelines, ARGV[at], ' ' .. ARGV[at + 1])
end
write_lines(timelines)
