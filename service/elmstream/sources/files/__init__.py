"""Files, folders and pipes, read as blocks of rows to post. Start at `source.py`.

`partitions.py` lists the files, and `opening.py` opens each with its reader from `formats/`.
For learning, `sample.py` samples all the rows first, `order.py` tells whether they are sorted, and
`resume/` leaves out those that the model has learned.
"""
