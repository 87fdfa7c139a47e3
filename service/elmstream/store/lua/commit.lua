#!lua
-- Scripts don't roll back, so this one checks first and writes last. The shebang makes a full
-- Redis refuse it whole. KEYS past those named are checkpoints: the new one, then those to drop.
-- ARGV: a MessagePack plan, the head, the log entry, then the parts of the view.
local head, view, log, history, receipts, receipt_order, pending, deadlines, lease = unpack(KEYS, 1, 9)
local plan = cmsgpack.unpack(ARGV[1])

-- Receipts change only here, so an unchanged token also vouches for those the writer looked up.
local moved_on = (redis.call('HGET', head, 'token') or '') ~= plan.parent
if moved_on or (plan.chunks and redis.call('HLEN', KEYS[10]) ~= plan.chunks) then
  -- One with no expiry was adopted: something on the way has sent this commit twice.
  if plan.chunks and redis.call('PTTL', KEYS[10]) >= 0 then redis.call('UNLINK', KEYS[10]) end
  return 0
end

if plan.checksum then
  redis.call('XADD', log, plan.sequence .. '-0',
    'parent', plan.parent, 'token', plan.token, 'checksum', plan.checksum, 'data', ARGV[3])
end
if plan.chunks then
  redis.call('PERSIST', KEYS[10])
  for i = 11, #KEYS do redis.call('UNLINK', KEYS[i]) end
  redis.call('XTRIM', log, 'MINID', plan.log_start)
end
redis.call('HSET', head, 'token', plan.token, 'json', ARGV[2], 'checkpoints', plan.checkpoints)
for i, part in ipairs(plan.parts) do
  redis.call('HSET', view, part, ARGV[3 + i], part .. ':token', plan.token)
end

if plan.point then redis.call('HSET', history, plan.sequence, plan.point) end
redis.call('HDEL', history, plan.thinned)

for _, receipt in ipairs(plan.receipts) do
  redis.call('HSET', receipts, receipt[1], receipt[2])
  redis.call('ZADD', receipt_order, receipt[3], receipt[1])
end
local excess = redis.call('ZCARD', receipt_order) - plan.max_receipts
if excess > 0 then
  local oldest = redis.call('ZPOPMIN', receipt_order, excess)
  for i = 1, #oldest, 2 do redis.call('HDEL', receipts, oldest[i]) end
end

for _, id in ipairs(plan.labelled) do
  redis.call('HDEL', pending, id)
  redis.call('ZREM', deadlines, id)
end
if redis.call('GET', lease) == plan.holder then redis.call('DEL', lease) end
return 1
