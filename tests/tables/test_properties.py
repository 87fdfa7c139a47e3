import io
from collections import Counter
from contextlib import contextmanager, suppress

import numpy as np
from hypothesis import given

from elmstream.errors import ElmstreamError
from elmstream.sources.files.formats.blocks import csv_blocks
from elmstream.sources.files.source import ReadOptions
from elmstream.state import pack, unpack
from elmstream.tables.formats.body import CSV, from_records, row_ids, to_records
from elmstream.tables.schema.schema import Roles, Schema
from tests.tables.reading import Stream, assert_same, in_every_format, learn, read
from tests.tables.strategies import bodies, roles, seeded, tables


@seeded(80)
@given(tables())
def test_formats_agree(table):
    first, *others = (learn(*body) for body in in_every_format(table))
    for block in others:
        assert_same(block, first)
        assert block.schema.names == first.schema.names


@seeded(40)
@given(tables())
def test_a_row_reads_alone_as_it_did_in_its_block(table):
    stream = Stream()
    X = stream.learn(*in_every_format(table)[0]).X
    for body in in_every_format({name: cells[-1:] for name, cells in table.items()}):
        np.testing.assert_array_equal(stream.inputs(*body), X[-1:])


def test_any_body_is_refused_or_gives_sound_arrays():
    accepted = Counter()

    @contextmanager
    def counted(step):
        with suppress(ElmstreamError):
            yield
            accepted[step] += 1

    @seeded(250)
    @given(bodies(), roles())
    def check(body, roles):
        started = Stream()
        started.learn("a,b,y\n1,x,0\n")
        for stream in (Stream(), started):
            with counted("learn"):
                block = stream.learn(*body, **roles)
                assert block.X.shape == (len(block.y), len(block.schema.categorical))
                assert not np.isinf(block.X).any()
                assert np.isfinite(block.y).all()
                assert (block.weights >= 0).all()
                assert Schema.from_state(unpack(pack(block.schema.to_state()))) == block.schema
            with counted("predict"):
                stream.inputs(*body, **roles)
                row_ids(read(*body), Roles(**roles))
            with counted("label"):
                records = to_records(read(*body), Roles(**roles))
                stream.learn(from_records(records, [0] * len(records), None))
        if body[1] == CSV:
            with counted("cut"):
                list(csv_blocks(io.BytesIO(body[0]), 2, ReadOptions(warn=print)))

    check()
    # The checks above mean nothing unless many bodies get through.
    assert all(accepted[step] >= 10 for step in ("learn", "predict", "label", "cut")), accepted
