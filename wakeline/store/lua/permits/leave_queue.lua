-- uses: clock permits/account permits/queue
local ticket = ARGV[6]
step_out(ticket)
redis.call('ZREM', called, ticket)
redis.call('HDEL', tickets, ticket)
