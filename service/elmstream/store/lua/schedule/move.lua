#!lua flags=allow-oom
-- Set the time of a name, if it is there. KEYS: schedule. ARGV: the name, milliseconds from now.
local time = redis.call('TIME')
redis.call('ZADD', KEYS[1], 'XX', time[1] * 1000 + math.floor(time[2] / 1000) + ARGV[2], ARGV[1])
