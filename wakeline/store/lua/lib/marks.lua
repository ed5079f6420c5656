-- Record an event in the session's head, for scripts and clients that do not read the log. See kernel/log/marks.py.

-- Unused signals share one field, as "ID:SENT:BYTES" each, so that they can be counted without reading the whole head.
local function mark_kept(head, id, value)
  local kept, sent = {}, tonumber(string.match(value, '^%d+'))
  for each, other, at in string.gmatch(redis.call('HGET', head, 'kept') or '', '((%S-):(%d+):%d+)') do
    if other ~= id and sent - at < SIGNAL_MS then kept[#kept + 1] = each end
  end
  if sent > 0 then kept[#kept + 1] = id .. ':' .. value end
  if kept[1] then redis.call('HSET', head, 'kept', table.concat(kept, ' ')) else redis.call('HDEL', head, 'kept') end
end

local function set_mark(head, mark, name, value)
  if value == 'decided' and string.find(redis.call('HGET', head, 'ask:' .. name) or '', '^posted ') then
    -- The nonce stays, so that a sender whose reply was lost still learns that it was first.
  elseif mark == 'wait' and value == '0' then
    redis.call('HDEL', head, 'wait')
  elseif mark == 'hears' and value == '0' then
    redis.call('HDEL', head, 'hears:' .. name)
  elseif mark == 'kept' then
    mark_kept(head, name, value)
  elseif mark == 'ask-if-new' then
    redis.call('HSETNX', head, 'ask:' .. name, value)
  else
    -- The open run and the prompts that joined it share one wait.
    redis.call('HSET', head, mark == 'wait' and mark or mark .. ':' .. name, value)
  end
  if mark == 'end' then redis.call('HDEL', head, 'reply:' .. name, 'cancel:' .. name, 'wait') end
end

