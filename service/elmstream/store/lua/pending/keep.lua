#!lua
-- Keep rows for their labels. Return how many found no room, or nothing if the model is no longer
-- the one that predicted them. KEYS: head, pending, deadlines, labels, counts.
-- ARGV: seconds to keep, the cap, the model's epoch or '', then pairs of an id and its row.
local head, pending, deadlines, labels, counts = unpack(KEYS)
local json, default_since = unpack(redis.call('HMGET', head, 'json', 'default_since'))
if ARGV[3] ~= '' and not string.find(json or '', '"' .. ARGV[3] .. '":', 1, true) then
  return false
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
-- A row expires if its deadline is before this and no label is held for it.
local horizon = tonumber(default_since) or now

local function expire(id)
  if redis.call('HEXISTS', labels, id) == 1 then return false end
  redis.call('HDEL', pending, id)
  redis.call('ZREM', deadlines, id)
  redis.call('HINCRBY', counts, 'expired', 1)
  return true
end
-- More leave than one call can bring, and never so many that Redis stalls.
for _, id in ipairs(redis.call('ZRANGEBYSCORE', deadlines, '-inf', '(' .. horizon + 1, 'LIMIT', 0, 2000)) do
  expire(id)
end

local room, not_kept = ARGV[2] - redis.call('ZCOUNT', deadlines, horizon + 1, '+inf'), 0
-- The fraction of a millisecond keeps the rows in the order in which they were predicted.
local due = now + ARGV[1] * 1000
local place = redis.call('ZCOUNT', deadlines, due, '(' .. due + 1)
for i = 4, #ARGV, 2 do
  local deadline = tonumber(redis.call('ZSCORE', deadlines, ARGV[i]))
  if not deadline or (deadline < horizon + 1 and expire(ARGV[i])) then
    if room > 0 then
      redis.call('HSET', pending, ARGV[i], ARGV[i + 1])
      redis.call('ZADD', deadlines, due + place / 2048, ARGV[i])
      room, place = room - 1, place + 1
    else
      not_kept = not_kept + 1
    end
  end
end
-- Always a write, so that WAIT also covers rows that an unanswered earlier call kept.
redis.call('HINCRBY', counts, 'not_kept', not_kept)
return not_kept
