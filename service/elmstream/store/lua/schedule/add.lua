#!lua flags=allow-oom
-- Make names due now. KEYS: schedule. ARGV: ZADD's option LT or NX, then the names.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
for i = 2, #ARGV do redis.call('ZADD', KEYS[1], ARGV[1], now, ARGV[i]) end
