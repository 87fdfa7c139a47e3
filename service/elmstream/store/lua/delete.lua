#!lua flags=allow-oom
-- KEYS: every key of the model, the head first. ARGV: the checkpoint ids that KEYS was made from.
if (redis.call('HGET', KEYS[1], 'checkpoints') or '') ~= ARGV[1] then return 0 end
redis.call('UNLINK', unpack(KEYS))
return 1
