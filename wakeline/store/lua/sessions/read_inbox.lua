-- uses: memory
-- A session's head, its next prompts, and its signals. `crash` is the token of a claim that took over.
local head, inbox, signals, newest, index = unpack(KEYS)
local after_prompt, room, crash, after_signal = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local MAX_BYTES, MAX_SIGNALS = 262144, 32

-- The runner starts no further prompt while this holds.
local overdrawn = is_overdrawn(index) and 1 or 0
if crash ~= '' and redis.call('HGET', head, 'crash') ~= crash and redis.call('HEXISTS', head, 'format') == 1 then
  write_even_if_full(head)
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

local fields = redis.call('HMGET', head, 'posted', 'format', 'seq', 'commit', 'crashes', 'run', 'archive')
local waiting = {}
bytes = 0
while true do
  local entry = redis.call('XRANGE', signals, '(' .. after_signal, '+', 'COUNT', 1)[1]
  if not entry then break end
  waiting[#waiting + 1], after_signal, bytes = entry, entry[1], bytes + #entry[2][2]
  if #waiting == MAX_SIGNALS or bytes >= MAX_BYTES then
    -- With signals left unread, the runner must not think that it has seen all that was posted.
    fields[1] = '0'
    break
  end
end
-- A tombstone has no format.
if not fields[2] and redis.call('HEXISTS', head, 'deleted') == 1 then fields[2] = '0' end
return {fields, prompts, more, waiting, overdrawn}
