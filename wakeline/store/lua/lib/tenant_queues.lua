-- Reads a tenant queue. Each step is one look-up in a sorted set, whatever the number of sessions and tenants.
local MAX_BACKLOGS = 16

local function parts_of(member)
  local ends = string.find(member, '\0', 1, true)
  return string.sub(member, 1, ends - 1), string.sub(member, ends + 1, ends + 7),
    string.sub(member, ends + 8, ends + 20), string.sub(member, ends + 21)
end

-- Takes up to `count` of a tenant's sessions out of the queue, of this rank or a better one.
local function take_from(tenant_queue, tenant, rank, count)
  local first = '[' .. tenant .. '\0'
  local sessions = {}
  for at, member in ipairs(redis.call('ZRANGEBYLEX', tenant_queue, first, first .. rank .. ':', 'LIMIT', 0, count)) do
    redis.call('ZREM', tenant_queue, member)
    sessions[at] = select(4, parts_of(member))
  end
  return sessions
end

-- For the tenants that follow `after` by name, wrapping around: the tenant, its best rank, the due time of its
-- first session of that rank, and how many have that rank. Also true if there may be more tenants.
local function backlogs_of(tenant_queue, after)
  local backlogs, start = {}, after .. '\1'
  for _, bounds in ipairs({{'[' .. start, '+'}, {'-', '(' .. start}}) do
    local from = bounds[1]
    while #backlogs < MAX_BACKLOGS do
      local member = redis.call('ZRANGEBYLEX', tenant_queue, from, bounds[2], 'LIMIT', 0, 1)[1]
      if not member then break end
      local tenant, rank, since = parts_of(member)
      local count = redis.call('ZLEXCOUNT', tenant_queue, '[' .. member, '[' .. tenant .. '\0' .. rank .. ':')
      backlogs[#backlogs + 1] = {tenant, rank, since, count}
      from = '[' .. tenant .. '\1'
    end
  end
  return backlogs, #backlogs == MAX_BACKLOGS
end

