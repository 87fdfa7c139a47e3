"""A `Source` for each file format. Start at `text.py`.

The text formats share `decoding.py`, `blocks.py` and `columns.py`.
"""
