#!lua
-- Keep rows for their labels; return how many found no room. KEYS: head, pending, deadlines, counts.
-- ARGV: seconds to keep, the cap, 1 if the model must exist, then pairs of an id and its row.
local head, pending, deadlines, counts = unpack(KEYS)
if ARGV[3] == '1' and redis.call('EXISTS', head) == 0 then return (#ARGV - 3) / 2 end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function expire(id)
  redis.call('HDEL', pending, id)
  redis.call('ZREM', deadlines, id)
  redis.call('HINCRBY', counts, 'expired', 1)
end
-- More leave than one call can bring, and never so many that Redis stalls.
for _, id in ipairs(redis.call('ZRANGEBYSCORE', deadlines, '-inf', now, 'LIMIT', 0, 2000)) do
  expire(id)
end

local room, not_kept = ARGV[2] - redis.call('ZCOUNT', deadlines, now + 1, '+inf'), 0
for i = 4, #ARGV, 2 do
  local deadline = tonumber(redis.call('ZSCORE', deadlines, ARGV[i]))
  if not deadline or deadline <= now then
    if deadline then expire(ARGV[i]) end
    if room > 0 then
      redis.call('HSET', pending, ARGV[i], ARGV[i + 1])
      redis.call('ZADD', deadlines, now + ARGV[1] * 1000, ARGV[i])
      room = room - 1
    else
      not_kept = not_kept + 1
    end
  end
end
-- Always a write, so that WAIT also covers rows that an unanswered earlier call kept.
redis.call('HINCRBY', counts, 'not_kept', not_kept)
return not_kept
