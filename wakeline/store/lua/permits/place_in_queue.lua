-- uses: clock permits/account permits/queue
return ahead_of(ARGV[6])
