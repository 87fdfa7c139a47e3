"""Internal. The RBM-OS-ELM, which `auto` and the published algorithms share.

Start at `network.py`: it learns a block by one step of `rbm.py` and one of `least_squares.py`.
`expert.py` decides between that and a refit. `forgetting.py` and `tracker.py` follow drift.
"""
