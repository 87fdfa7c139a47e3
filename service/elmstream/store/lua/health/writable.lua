#!lua flags=allow-oom
-- Writes nothing. Without the flag no-writes, Redis refuses it whenever it refuses writes.
return 1
