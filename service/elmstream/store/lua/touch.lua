#!lua flags=allow-oom
-- A small write for WAIT to follow, if the head is still the one read. KEYS: head. ARGV: its token.
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'token', ARGV[1])
return 1
