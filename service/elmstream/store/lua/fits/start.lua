#!lua flags=allow-oom
-- Take the fit's lease and its request together, or say why not. KEYS: fit, result, lease.
-- ARGV: the holder, the lease's milliseconds.
local fit, result, lease = unpack(KEYS)
local request, rows, segments, not_before =
  unpack(redis.call('HMGET', fit, 'request', 'rows', 'segments', 'not_before'))
if not request then return {'none'} end
if redis.call('HEXISTS', result, 'chunks') == 1 then return {'finished'} end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local wait = math.max((tonumber(not_before) or now) - now, redis.call('PTTL', lease))
if wait > 0 or not redis.call('SET', lease, ARGV[1], 'NX', 'PX', ARGV[2]) then
  return {'wait', wait}
end
redis.call('UNLINK', result) -- a part of one, from a fitter that died
return {'started', request, rows, segments}
