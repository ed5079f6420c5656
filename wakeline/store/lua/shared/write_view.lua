-- uses: sums timelines run_index
-- Set rows of a view, each only if it is still as the projector read it.
-- ARGV, for each: session, old row, new row, whether it was folded from the start, how many parts, sums and runs go
-- with it, then each one's field and value.
local rows, parts, index, totals, runs, timelines = unpack(KEYS)

local function write_runs(old_row, is_whole, first, last)
  local newest = select(2, mark_of(old_row)) or ''
  if is_whole then
    remove_runs(runs, timelines, newest, math.huge)
    newest = ''
  end
  for at = first, last, 2 do
    local previous = remove_run(runs, timelines, ARGV[at])
    if is_whole or not previous then previous, newest = newest, ARGV[at] end
    add_run(runs, timelines, ARGV[at], previous .. ' ' .. ARGV[at + 1])
  end
end

-- Over `maxmemory`, Redis refuses a script whose first write may add data. So start with a no-op delete.
redis.call('HDEL', rows, '')
local stale, at = {}, 1
while at <= #ARGV do
  local session, old, new, is_whole, part_count, sum_count, run_count = unpack(ARGV, at, at + 6)
  local last_part = at + 6 + 2 * part_count
  local last_sum = last_part + 2 * sum_count
  local last = last_sum + 2 * run_count
  local row = redis.call('HGET', rows, session)
  if not row and not redis.call('ZSCORE', index, session) then
    -- The session has been deleted.
  elseif (row or '') == old then
    redis.call('HSET', rows, session, new)
    for part = at + 7, last_part, 2 do redis.call('HSET', parts, ARGV[part], ARGV[part + 1]) end
    add(last_part + 1, last_sum)
    write_runs(old, is_whole == '1', last_sum + 1, last)
    if old ~= new then move_session(timelines, session, old, new) end
  else
    stale[#stale + 1] = session
  end
  at = last + 1
end
write_sums(totals)
write_lines(timelines)
return stale
