"""Everything that touches Redis. It stores opaque bytes, and knows no mathematics.

Start at `commit.py` and `lua/commit.lua`: the one atomic write that changes a model.
`model_store.py` gives access to all that a model has in Redis, and `keys.py` names the keys.
Each subfolder of `lua/` holds the scripts of the module of its name.
"""
