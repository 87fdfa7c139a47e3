"""Learning each row of a file once, over any number of runs. Start at `feed.py`.

Nothing is kept on this machine. Each block's idempotency key (`keys.py`) holds a hash of the file
up to that block, and the model lists the keys that it holds. So a run resumes from any machine,
with any block size, after the file has grown and after a rollback. `overlap.py` finds the rows
that a file shares with another.
"""
