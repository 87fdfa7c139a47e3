#!lua flags=no-writes
-- Whether this user may run scripts and write to the service's keys. KEYS: one such key.
return redis.acl_check_cmd('HSET', KEYS[1], 'field', 'value')
