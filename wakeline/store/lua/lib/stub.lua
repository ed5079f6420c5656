-- A head's `archive` is "LIFE", the id of the session's folder in the archive. Once commits are there, it is
-- "LIFE SEQ DIGEST SECONDS": the last segment's name, and the time of its last commit. It is one short field,
-- since a stub is all that millions of sessions keep in Redis.
-- LIFE is random, so no user's text is in a path, and sweeping a deleted session cannot touch a new one of its id.
local function life_of(stub) return stub and string.match(stub, '^%S+') end

local function archived_seq(stub) return tonumber(string.match(stub or '', '^%S+ (%d+)') or 0) end

local function archived_ms(stub) return tonumber(string.match(stub or '', ' (%d+)$') or 0) * 1000 end

-- The `sweeping` set has "LIFE WHAT SESSION" for each delete and upload, scored by when to look at it.
local function sweep_later(sweeping, at, life, what, session)
  local record = life .. ' ' .. what .. ' ' .. session
  redis.call('ZADD', sweeping, at, record)
  return record
end

-- The `resting` set has the sessions that may be archived, scored by when they went idle. It is kept only for a
-- namespace with an archive, which puts a member with no name in it.
local function note_resting(resting, session, at)
  if redis.call('EXISTS', resting) == 1 then redis.call('ZADD', resting, at, session) end
end

