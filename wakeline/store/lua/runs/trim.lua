-- uses: memory timelines run_index
-- Remove some runs of deleted sessions, and some of what ended before ARGV[1]. Returns 1 if there may be more.
local runs, timelines = unpack(KEYS)
local has_more = 0
write_even_if_full(runs)
local zero, newest = string.match(first_block(timelines, 'gone'), LINE)
if newest then
  remove_line(timelines, 'gone', zero, newest)
  remove_runs(runs, timelines, newest, RUNS_AT_ONCE)
  write_lines(timelines)
  return 1
end
for _, term in ipairs({'ended', 'active'}) do
  for time, name in string.gmatch(first_block(timelines, term), LINE) do
    if tonumber(time, 16) < tonumber(ARGV[1]) then
      if term == 'ended' then remove_run(runs, timelines, name) end
      remove_line(timelines, term, time, name)
      has_more = 1
    end
  end
end
return has_more
