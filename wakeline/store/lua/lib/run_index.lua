-- The runs of a partition. The hash `runs` has a record for each, by its short id: "PREVIOUS STARTED LASTED TERMS\nDATA".
-- PREVIOUS is the session's run before it. The run is on the timeline of each term by its start, and on `ended` by its end.
-- A session is on the timeline `active`. `gone` has the newest run that is still to be removed of each deleted session.
local RUNS_AT_ONCE = 100

-- Calls `change` for each of a record's lines, and returns its PREVIOUS.
local function for_lines(change, timelines, id, record)
  local previous, started, lasted, terms = string.match(record, '^(%S*) (%x+) (%x*) ([^\n]*)')
  for term in string.gmatch(terms, '%S+') do change(timelines, term, started, id) end
  if lasted ~= '' then change(timelines, 'ended', string.format('%011x', tonumber(started, 16) + tonumber(lasted, 16)), id) end
  return previous
end

local function remove_run(runs, timelines, id)
  local record = redis.call('HGET', runs, id)
  if not record then return end
  redis.call('HDEL', runs, id)
  return for_lines(remove_line, timelines, id, record)
end

local function add_run(runs, timelines, id, record)
  redis.call('HSET', runs, id, record)
  for_lines(add_line, timelines, id, record)
end

-- Remove a run and those before it, up to `most`. The rest is left on `gone`.
local function remove_runs(runs, timelines, id, most)
  while id and id ~= '' do
    if most == 0 then return add_line(timelines, 'gone', '00000000000', id) end
    id, most = remove_run(runs, timelines, id), most - 1
  end
end

-- A session's row in the built-in view starts with the time of its last commit, and the short id of its last run.
local function mark_of(row)
  return string.match(row, '^~(' .. string.rep('%x', 11) .. ')(%S*)')
end

local function move_session(timelines, session, old_row, new_row)
  local old, new, name = mark_of(old_row), mark_of(new_row), string.gsub(session, '[%%\n]', {['%'] = '%25', ['\n'] = '%0A'})
  if old then remove_line(timelines, 'active', old, name) end
  if new then add_line(timelines, 'active', new, name) end
end

