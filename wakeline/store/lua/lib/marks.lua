-- Record an event in the session's head, for scripts and clients that do not read the log. See kernel/log/marks.py.
local function set_mark(head, mark, name, value)
  if value == 'decided' and string.find(redis.call('HGET', head, 'ask:' .. name) or '', '^posted ') then
    -- The nonce stays, so that a sender whose reply was lost still learns that it was first.
  elseif mark == 'wait' and value == '0' then
    redis.call('HDEL', head, 'wait')
  else
    -- The open run and the prompts that joined it share one wait.
    redis.call('HSET', head, mark == 'wait' and mark or mark .. ':' .. name, value)
  end
  if mark == 'end' then redis.call('HDEL', head, 'reply:' .. name, 'cancel:' .. name, 'wait') end
end

