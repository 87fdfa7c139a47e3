"""CSV and TSV. Start at `reader.py`, which calls the rest in this order.

dialect.py    The layout, found by `delimiter.py` and `header.py` from the records of `sample.py`.
records.py    Stray quotes, repeated headers and empty rows, whose lines `report.py` names.
splitting.py  The cells.
totals.py     A last row of totals.
numbers.py    The columns of plain numbers.
"""
