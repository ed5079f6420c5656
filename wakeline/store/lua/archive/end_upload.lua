-- uses: stub
-- Files belong to their session once they are up. If it was deleted meanwhile, they are swept now.
local head, sweeping, files = unpack(KEYS)
local life, record, moved = unpack(ARGV)
redis.call('ZREM', sweeping, record)
if life_of(redis.call('HGET', head, 'archive')) ~= life then
  redis.call('ZADD', sweeping, 0, record)
  return 0
end
redis.call('HDEL', files, moved)
return 1
