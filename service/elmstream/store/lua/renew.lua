#!lua flags=allow-oom
-- Only the holder may extend the lease, or end it with 0. KEYS: lease. ARGV: holder, milliseconds.
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
