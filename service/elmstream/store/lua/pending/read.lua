#!lua flags=no-writes
-- How many rows are pending, have expired but are not yet removed, and have a label held; the
-- stored counts; then for each id that is pending, its row and how many pending rows are older.
-- KEYS: head, pending, deadlines, labels, counts. ARGV: ids.
local head, pending, deadlines, labels, counts = unpack(KEYS)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local horizon = tonumber(redis.call('HGET', head, 'default_since')) or now
local expired = redis.call('ZCOUNT', deadlines, '-inf', '(' .. horizon + 1)

local rows = {}
for i, id in ipairs(ARGV) do
  local rank = redis.call('ZRANK', deadlines, id)
  local is_pending = rank and (rank >= expired or redis.call('HEXISTS', labels, id) == 1)
  rows[i] = is_pending and {redis.call('HGET', pending, id), math.max(rank - expired, 0)}
end
local totals = {redis.call('ZCARD', deadlines) - expired, expired, redis.call('HLEN', labels)}
return {totals, redis.call('HGETALL', counts), rows}
