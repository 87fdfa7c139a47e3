#!lua flags=allow-oom
-- Let the fit that is due start at once. KEYS: fit, result, lease.
local rows = redis.call('HGET', KEYS[1], 'rows')
if not rows then return end
redis.call('HSET', KEYS[1], 'asked_rows', rows)
redis.call('HDEL', KEYS[1], 'not_before')
