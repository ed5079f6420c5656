-- The seq of the log's end, and the runs that are open or queued at that point. A cancelled one comes with its reason.
local head, inbox = unpack(KEYS)
local seq, open = unpack(redis.call('HMGET', head, 'seq', 'run'))
local runs, first = {}, '-'
local function add(run) runs[#runs + 1] = {run, redis.call('HGET', head, 'cancel:' .. run) or ''} end
if open and open ~= '' then add(open) end
while true do
  -- One at a time, since a prompt may be large.
  local entry = redis.call('XRANGE', inbox, first, '+', 'COUNT', 1)[1]
  if not entry then return {tonumber(seq) or 0, runs} end
  add(entry[2][2])
  first = '(' .. entry[1]
end
