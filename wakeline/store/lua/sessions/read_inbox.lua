-- A session's head, its next prompts, and its signals. `crash` is the token of a claim that took over.
local head, inbox, signals, newest = unpack(KEYS)
local after_prompt, room, crash, after_signal = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local MAX_BYTES, MAX_SIGNALS = 262144, 32

if crash ~= '' and redis.call('HGET', head, 'crash') ~= crash and redis.call('HEXISTS', head, 'format') == 1 then
  redis.call('HSET', head, 'crash', crash)
  redis.call('HINCRBY', head, 'crashes', 1)
end

local prompts, bytes, more = {}, 0, 1
while #prompts < room and bytes < MAX_BYTES do
  local entry = redis.call('XRANGE', inbox, '(' .. after_prompt, '+', 'COUNT', 1)[1]
  if not entry then
    more = 0
    break
  end
  after_prompt, bytes = entry[1], bytes + #entry[2][6]
  local _, run, _, at, _, prompt, _, agent = unpack(entry[2])
  local cancelled, version = redis.call('HGET', head, 'cancel:' .. run), redis.call('HGET', newest, agent or '')
  prompts[#prompts + 1] = {entry[1], run, at, prompt, cancelled, version}
end

local fields = redis.call('HMGET', head, 'posted', 'format', 'seq', 'commit', 'crashes', 'run')
local waiting = redis.call('XRANGE', signals, '(' .. after_signal, '+', 'COUNT', MAX_SIGNALS)
-- With signals left unread, the runner must not think that it has seen all that was posted.
if #waiting == MAX_SIGNALS then fields[1] = '0' end
-- A tombstone has no format.
if not fields[2] and redis.call('HEXISTS', head, 'deleted') == 1 then fields[2] = '0' end
return {fields, prompts, more, waiting}
