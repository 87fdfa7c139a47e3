#!lua
-- Always a write, so that WAIT also covers an unanswered earlier call. KEYS: names. ARGV: a name.
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('ZADD', KEYS[1], 0, ARGV[1])
