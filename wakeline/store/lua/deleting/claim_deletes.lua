-- uses: clock claim_due
-- Claim up to ARGV[1] unfinished deletes for ARGV[2] milliseconds.
return claim_due(KEYS[1], now_ms(), ARGV[1], ARGV[2])
