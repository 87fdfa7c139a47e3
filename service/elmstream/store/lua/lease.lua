#!lua flags=allow-oom
-- Take or renew the lease. One waiter holds the next turn, so that a busy writer can't starve it.
-- KEYS: lease, next. ARGV: holder, the lease's milliseconds, the next turn's milliseconds.
local holder, waiter = redis.call('GET', KEYS[1]), redis.call('GET', KEYS[2])
local my_turn = not waiter or waiter == ARGV[1]
if holder == ARGV[1] or (not holder and my_turn) then
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  if waiter == ARGV[1] then redis.call('DEL', KEYS[2]) end
  return 1
end
-- Each write costs an fsync, so the turn is renewed only when it is half spent.
if my_turn and redis.call('PTTL', KEYS[2]) < ARGV[3] / 2 then
  redis.call('SET', KEYS[2], ARGV[1], 'PX', ARGV[3])
end
return 0
