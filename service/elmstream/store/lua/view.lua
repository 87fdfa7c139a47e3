#!lua flags=no-writes
-- The head, and each part of the view that the reader lacks; nothing if its copy is current.
-- KEYS: head, view. ARGV: the reader's token, then pairs of a part and the token it has for it.
if (redis.call('HGET', KEYS[1], 'token') or '') == ARGV[1] then return false end
local reply = {redis.call('HGET', KEYS[1], 'json')}
for i = 2, #ARGV, 2 do
  local token = redis.call('HGET', KEYS[2], ARGV[i] .. ':token')
  if token and token ~= ARGV[i + 1] then
    table.insert(reply, {ARGV[i], token, redis.call('HGET', KEYS[2], ARGV[i])})
  end
end
return reply
