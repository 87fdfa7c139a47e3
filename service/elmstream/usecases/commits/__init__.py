"""Internal. How a change becomes a commit, and how it is read back.

Start at `writer.py`. It takes `jobs` from a model's queue, brings its copy of the model up to date
(`loading`), applies them to a `transaction`, and hands the result to `store/commit.py`.
`reader.py` keeps the view of the latest commit, which predictions are served from.
"""
