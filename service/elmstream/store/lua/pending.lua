#!lua flags=no-writes
-- The counts of pending, expired and not kept rows, then the row of each id that is still pending.
-- KEYS: pending, deadlines, counts. ARGV: ids.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local rows = {}
for i, id in ipairs(ARGV) do
  local deadline = tonumber(redis.call('ZSCORE', KEYS[2], id)) or 0
  rows[i] = deadline > now and redis.call('HGET', KEYS[1], id)
end
local overdue = redis.call('ZCOUNT', KEYS[2], '-inf', now)
local counts = redis.call('HMGET', KEYS[3], 'expired', 'not_kept')
return {{redis.call('ZCARD', KEYS[2]) - overdue, overdue + (counts[1] or 0), 0 + (counts[2] or 0)}, rows}
