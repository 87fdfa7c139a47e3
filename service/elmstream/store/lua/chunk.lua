#!lua
-- A checkpoint expires unless a commit adopts it. KEYS: checkpoint. ARGV: index, bytes, seconds.
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
