-- An account's line. Tenants take turns in the order of `tenants`. All members of `line` have one score, so
-- they sort as text: by tenant, then rank, then arrival. Each ends in its ticket.
local TENANT_BYTES, PLACE_BYTES = 16, 39
-- Stands for the tenant of those who have had their turn and found no room. They are ahead of all.
local RETURNED = string.rep('-', TENANT_BYTES)

local function first_of(tenant)
  return redis.call('ZRANGE', line, '[' .. tenant, '(' .. tenant .. '~', 'BYLEX', 'LIMIT', 0, 1)[1]
end

local function next_number(tenant) return tenant == RETURNED and 0 or redis.call('HINCRBY', pace, 'count', 1) end

local function join(ticket, tenant, rank, tokens)
  local place = string.format('%s%s%015d', tenant, rank, redis.call('HINCRBY', pace, 'count', 1))
  redis.call('HSET', tickets, ticket, string.format('%d %s', tokens, place))
  redis.call('ZADD', line, 0, place .. ticket)
  redis.call('ZADD', tenants, 'NX', next_number(tenant), tenant)
end

-- Exact with one tenant. With more, it is the most that can be ahead. False if the ticket is not in line.
local function ahead_of(ticket)
  local _, place = read_ticket(ticket)
  if not redis.call('ZSCORE', line, place .. ticket) then return false end
  local tenant = string.sub(place, 1, TENANT_BYTES)
  local own = redis.call('ZLEXCOUNT', line, '[' .. tenant, '(' .. place)
  if tenant == RETURNED then return own end
  local others = redis.call('ZCARD', line) - redis.call('ZLEXCOUNT', line, '[' .. tenant, '(' .. tenant .. '~')
  return own + math.min(others, (own + 1) * (redis.call('ZCARD', tenants) - 1))
end

local function front()
  local tenant = redis.call('ZRANGE', tenants, 0, 0)[1]
  return tenant and string.sub(first_of(tenant), PLACE_BYTES + 1), tenant
end

local function step_out(ticket)
  local _, place = read_ticket(ticket)
  local tenant = string.sub(place, 1, TENANT_BYTES)
  if redis.call('ZREM', line, place .. ticket) == 1 and not first_of(tenant) then
    redis.call('ZREM', tenants, tenant)
  end
end

