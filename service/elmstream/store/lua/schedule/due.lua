#!lua flags=no-writes
-- Redis's time, and the names that are due with their times, oldest first.
-- KEYS: schedule. ARGV: the most names.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
return {now, redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'WITHSCORES', 'LIMIT', 0, ARGV[1])}
