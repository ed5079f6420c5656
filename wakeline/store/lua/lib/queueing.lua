-- Put a prompt that has been accepted into the selected session's inbox. `more` has further fields for its entry.
local function enqueue(run, prompt, on_busy, place, due, busy, now, more)
  if on_busy == 'interrupt' then
    -- The prompt that interrupted last may not have started yet, and is out of date as well.
    for _, target in ipairs(busy and {current_run(head, inbox), redis.call('HGET', head, 'interrupter') or nil} or {}) do
      mark_cancelled(head, target, 'interrupt')
      post(signals, now, 'signal', '{"type":"cancel","reason":"interrupt","run":"' .. target .. '"}')
    end
    redis.call('HSET', head, 'interrupter', run)
  end
  post(inbox, now, 'run', run, 'at', now, 'prompt', prompt, 'agent', agent_next, unpack(more))
  if busy and on_busy == 'interrupt' then
    -- A cancel must reach a run that waits for a version that no worker can run.
    wake(due, due and string.find(due, '%z'), now)
  else
    wake(due, not busy, now, place)
  end
end

