#!lua flags=allow-oom
-- Count a failure, drop any result, and back off. KEYS: fit, result, lease.
-- ARGV: the lease's holder ('' for a result that can't be adopted), the error, the least and the
-- most milliseconds until the next attempt.
local fit, result, lease = unpack(KEYS)
if (redis.call('GET', lease) or '') ~= ARGV[1] then return end
if redis.call('HEXISTS', fit, 'request') == 0 then return end
redis.call('UNLINK', result, lease)
local failures = redis.call('HINCRBY', fit, 'failures', 1)
local wait = math.max(ARGV[3], math.min(250 * 2 ^ failures, ARGV[4]))
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('HSET', fit, 'error', ARGV[2], 'not_before', now + wait)
