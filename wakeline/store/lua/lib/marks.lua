-- Record an event in the session's head, for scripts and clients that do not read the log. See kernel/log/marks.py.

-- Unused signals share one field, as " ID:SENT:BYTES" each, so that they can be counted without reading the whole head.
local function mark_kept(head, id, value)
  local kept, sent = redis.call('HGET', head, 'kept') or '', tonumber(string.match(value, '^%d+'))
  local first = string.find(kept, ' ' .. id .. ':', 1, true)
  if first then kept = string.sub(kept, 1, first - 1) .. string.sub(kept, string.match(kept, '^ %S+()', first)) end
  if sent > 0 then kept = kept .. ' ' .. id .. ':' .. value end
  first = 1
  for at, after in string.gmatch(kept, ':(%d+):%d+()') do
    if sent - at < SIGNAL_MS then break end
    first = after
  end
  if first > #kept then redis.call('HDEL', head, 'kept') else redis.call('HSET', head, 'kept', string.sub(kept, first)) end
end

-- "WAITS POSTED": the calls that wait for a name, and the signals that are on their way to them.
local function mark_hears(head, name, change)
  local waits, posted = string.match(redis.call('HGET', head, 'hears:' .. name) or '0 0', '(%d+) (%d+)')
  if change == 'posted' then posted = posted + 1 else waits, posted = waits + change, posted + math.min(tonumber(change), 0) end
  waits = tonumber(waits)
  if waits <= 0 then return redis.call('HDEL', head, 'hears:' .. name) end
  redis.call('HSET', head, 'hears:' .. name, string.format('%d %d', waits, math.max(math.min(posted, waits), 0)))
end

local function set_mark(head, mark, name, value)
  if value == 'decided' and string.find(redis.call('HGET', head, 'ask:' .. name) or '', '^posted ') then
    -- The nonce stays, so that a sender whose reply was lost still learns that it was first.
  elseif mark == 'wait' and value == '0' then
    redis.call('HDEL', head, 'wait')
  elseif mark == 'hears' then
    mark_hears(head, name, value)
  elseif mark == 'kept' then
    mark_kept(head, name, value)
  elseif mark == 'unwinding' then
    -- From here on the run takes decisions and starts children again, and a second cancel is not late.
    redis.call('HSET', head, 'unwinding:' .. name, value)
    redis.call('HDEL', head, 'cancel:' .. name)
  elseif mark == 'ask-if-new' then
    redis.call('HSETNX', head, 'ask:' .. name, value)
  else
    -- The open run and the prompts that joined it share one wait.
    redis.call('HSET', head, mark == 'wait' and mark or mark .. ':' .. name, value)
  end
  if mark == 'end' then redis.call('HDEL', head, 'reply:' .. name, 'cancel:' .. name, 'unwinding:' .. name, 'wait', 'saving') end
end

