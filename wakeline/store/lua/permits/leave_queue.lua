-- uses: clock permits/account permits/queue
local ticket = ARGV[6]
dequeue(ticket)
redis.call('ZREM', called, ticket)
redis.call('HDEL', tickets, ticket)
