"""Internal. Reducing the files of a lake on Dask, for `elmstream learn --dask`.

`cli/backfill.py` runs the steps in turn. `plan.py` finds the rows that are yet to be learned and
divides them, and `reading.py` reads any stretch of them. `passes.py` has the workers check, count
and reduce those, on a `cluster.py`. Only that module imports Dask. `commits.py` keeps runs from
learning each other's rows, and `record.py` notices lost keys.
"""
