-- Reading a line. Each step is one look-up in a sorted set, whatever the number of sessions and tenants.
local MAX_OFFERS = 16

local function parts_of(member)
  local ends = string.find(member, '\0', 1, true)
  return string.sub(member, 1, ends - 1), string.sub(member, ends + 1, ends + 7),
    string.sub(member, ends + 8, ends + 20), string.sub(member, ends + 21)
end

-- Takes up to `count` of a tenant's sessions out of the line, of this rank or a better one.
local function take_from(line, tenant, rank, count)
  local first = '[' .. tenant .. '\0'
  local sessions = {}
  for at, member in ipairs(redis.call('ZRANGEBYLEX', line, first, first .. rank .. ':', 'LIMIT', 0, count)) do
    redis.call('ZREM', line, member)
    sessions[at] = select(4, parts_of(member))
  end
  return sessions
end

-- For the tenants that come next by name, going round from `after`: the tenant, its best rank, the time of
-- the first session of that rank, and how many have it. Also true if there may be more tenants.
local function offers_of(line, after)
  local offers, turn = {}, after .. '\1'
  for _, bounds in ipairs({{'[' .. turn, '+'}, {'-', '(' .. turn}}) do
    local from = bounds[1]
    while #offers < MAX_OFFERS do
      local member = redis.call('ZRANGEBYLEX', line, from, bounds[2], 'LIMIT', 0, 1)[1]
      if not member then break end
      local tenant, rank, since = parts_of(member)
      local count = redis.call('ZLEXCOUNT', line, '[' .. member, '[' .. tenant .. '\0' .. rank .. ':')
      offers[#offers + 1] = {tenant, rank, since, count}
      from = '[' .. tenant .. '\1'
    end
  end
  return offers, #offers == MAX_OFFERS
end

