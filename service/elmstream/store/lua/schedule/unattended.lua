#!lua flags=no-writes
-- How many milliseconds ago the latest name became due. KEYS: schedule.
local time = redis.call('TIME')
local latest = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
return latest and time[1] * 1000 - latest or 0
