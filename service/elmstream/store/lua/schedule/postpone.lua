#!lua flags=allow-oom
-- Postpone or remove a name, unless its time has changed since it was read. Return its new time.
-- KEYS: schedule. ARGV: the name, its time as read, and milliseconds from now or '' to remove it.
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) ~= tonumber(ARGV[2]) then return false end
if ARGV[3] == '' then return redis.call('ZREM', KEYS[1], ARGV[1]) end
local time = redis.call('TIME')
local due = time[1] * 1000 + math.floor(time[2] / 1000) + ARGV[3]
redis.call('ZADD', KEYS[1], due, ARGV[1])
return due
