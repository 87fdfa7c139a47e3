#!lua flags=allow-oom
-- KEYS: every key of the model, the head first. ARGV: the checkpoint ids that KEYS was made from.
if (redis.call('HGET', KEYS[1], 'checkpoints') or '') ~= ARGV[1] then return 0 end
-- Always a write, so that WAIT also covers an unanswered earlier call.
redis.call('HSET', KEYS[1], 'token', '')
redis.call('UNLINK', unpack(KEYS))
return 1
