#!lua flags=allow-oom
-- Mark a fit's result as whole, and end the lease. Return 0 if that is lost. KEYS: fit, result, lease.
-- ARGV: the holder, the rows fitted, the result's chunks and checksum, milliseconds until the next fit.
local fit, result, lease = unpack(KEYS)
if redis.call('GET', lease) ~= ARGV[1] then return 0 end
redis.call('DEL', lease)
if redis.call('HLEN', result) ~= tonumber(ARGV[3]) then return 0 end
redis.call('HSET', result, 'chunks', ARGV[3], 'checksum', ARGV[4])
redis.call('PERSIST', result)
-- A fit that a user has asked for doesn't wait.
if (tonumber(redis.call('HGET', fit, 'asked_rows')) or 0) <= tonumber(ARGV[2]) then
  local time = redis.call('TIME')
  redis.call('HSET', fit, 'not_before', time[1] * 1000 + math.floor(time[2] / 1000) + ARGV[5])
end
return 1
