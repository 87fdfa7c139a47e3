#!lua flags=no-writes
-- The oldest rows whose time is up and that are to be learned, each with any label held for it;
-- how many among them have expired instead; and the milliseconds until the next row's time is up.
-- KEYS: head, pending, deadlines, labels, counts. ARGV: the most rows, the most bytes.
local head, pending, deadlines, labels = unpack(KEYS)
local default_since = tonumber(redis.call('HGET', head, 'default_since'))
local rows, expired, room = {}, 0, tonumber(ARGV[2])
if not default_since and redis.call('EXISTS', labels) == 0 then return {rows, expired, false} end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local oldest = redis.call('ZRANGE', deadlines, 0, ARGV[1] - 1, 'WITHSCORES')
for i = 1, #oldest, 2 do
  local id, deadline = oldest[i], math.floor(oldest[i + 1])
  if deadline > now then return {rows, expired, deadline - now} end
  local label = redis.call('HGET', labels, id)
  if label or (default_since and deadline > default_since) then
    local row = redis.call('HGET', pending, id)
    table.insert(rows, {id, row, label})
    room = room - #row
    if room < 0 then break end
  else
    expired = expired + 1
  end
end
return {rows, expired, #oldest > 0 and 0}
