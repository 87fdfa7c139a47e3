#!lua
-- Write a chunk of a fit's result, which expires unless the fit finishes. Return 0 if the lease is
-- lost. KEYS: fit, result, lease. ARGV: the holder, the chunk's index, its bytes, seconds.
local _, result, lease = unpack(KEYS)
if redis.call('GET', lease) ~= ARGV[1] then return 0 end
redis.call('HSET', result, ARGV[2], ARGV[3])
redis.call('EXPIRE', result, ARGV[4])
return 1
