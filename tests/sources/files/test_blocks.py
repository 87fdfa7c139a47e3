import io
import os

import numpy as np
import pytest

from elmstream.sources.files.formats.blocks import csv_blocks, json_lines_blocks
from elmstream.sources.files.source import ReadOptions
from tests.tables.formats.test_csv import CLEAN, SAVED_AS
from tests.tables.reading import Stream, learn, refusal


def cut(text, rows, blocks=csv_blocks, warn=print, **options):
    data = text.encode() if isinstance(text, str) else text
    return list(blocks(io.BytesIO(data), rows, ReadOptions(warn=warn), **options))


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_cut_into_single_rows_reads_as_the_whole(form):
    stream = Stream()
    blocks = cut(SAVED_AS[form], 1)
    parts = [stream.learn(block.data, block.content_type).X for block in blocks]
    np.testing.assert_array_equal(np.vstack(parts), learn(CLEAN).X)


def test_an_error_can_be_traced_to_its_line():
    text = 'Title\r\n\r\na,b,y\r\n1,"two\r\nlines",p\r\n\r\n,,\r\n2,5" nail,p\r\n3,c,p\r\nx,c,p\r\n'
    first, second = cut(text, 2)
    assert first.lines + second.lines == [4, 8, 9, 10]
    stream = Stream()
    stream.learn(first.data, first.content_type)
    assert second.lines[refusal(stream.learn, second.data, second.content_type).row] == 10


def test_the_files_decimal_mark_holds_in_a_block_that_does_not_show_it():
    block = cut("a\ty\n1.234\tp\n0,5\tp\n", 1)[0]
    assert learn(block.data, block.content_type).X[0, 0] == 1234


def test_windows_1252_may_first_show_far_into_a_file():
    text = "a,y\n" + f"1,{'p' * 500}\n" * 600 + "2,café\n"
    warnings = []
    assert cut(text.encode("cp1252"), 600, warn=warnings.append)[1].records == ["2,café".encode()]
    assert ["read as Windows-1252" in warning for warning in warnings] == [True]


def test_each_kept_record_gets_one_prediction():
    stream = Stream()
    stream.learn("a,b,y\n1,2,p\n")
    blocks = cut("a,b\n1,2\n,\n,\n,\n3,4\n,\n", 2, keep_empty=True)
    assert [block.lines for block in blocks] == [[2, 3], [4, 5], [6]]
    assert [len(stream.inputs(block.data, block.content_type)) for block in blocks] == [2, 2, 1]


@pytest.mark.parametrize("rows", [1, 2, 9])
@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a,\n1\n  \n2\n", [1, 2]),
        ('a,\n1\n""\n2\n', [1, np.nan, 2]),
        ("a\n1,\n,\n2,\n", [1, np.nan, 2]),
        ('a\n1\n \n2\n""\n', [1, 2, np.nan]),
    ],
)
def test_a_single_column_gets_one_prediction_a_record_whole_or_cut(text, values, rows):
    stream = Stream()
    stream.learn("a,y\n1,p\n")
    blocks = cut(text, rows, keep_empty=True)
    parts = [stream.inputs(block.data, block.content_type)[:, 0] for block in blocks]
    assert list(map(len, parts)) == [len(block.records) for block in blocks]
    np.testing.assert_array_equal(np.concatenate(parts), values)
    np.testing.assert_array_equal(stream.inputs(text)[:, 0], values)


def test_an_empty_record_that_does_not_fit_its_block_is_refused_not_skipped():
    stream = Stream()
    stream.learn("a,b,y\n1,2,p\n")
    block = cut("a,b\n1,2,\n,\n3,4\n", 2, keep_empty=True)[0]
    assert refusal(stream.inputs, block.data, block.content_type).code == "ragged_rows"


def test_only_a_last_row_of_totals_is_left_out():
    warnings = []
    assert cut("a,y\nx,1\nTotal,1\n", 9, warn=warnings.append)[0].lines == [2]
    assert cut("a,y\nTotal,1\nx,1\nTotal,1\n", 9, warn=warnings.append)[0].lines == [2, 3, 4]
    assert cut("a,y\nTotal,1\n", 9, warn=warnings.append)[0].lines == [2]
    assert warnings == ["Left out line 3, which holds totals."]


def test_a_value_that_reads_as_totals_counts_only_at_the_start_of_a_row():
    head, ignore = "station,brand,litres\nn,Shell,40\n", [].append
    assert cut(f"{head}s,Total,35\n", 9, warn=ignore)[0].lines == [2, 3]
    assert cut(f"{head}s,Total,35\nTotal,,75\n", 9, warn=ignore)[0].lines == [2, 3]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ('a,y\n1,p\n2,"p\n3,p\n', "Line 3"),
        (b"a,y\n1,p\n2,\x81\n", "Line 3"),
        ("a,y\n", "no rows"),
        ("", "no rows"),
        ("1.5,2.5\n3,4\n", "header"),
    ],
)
def test_a_broken_file_is_refused(text, hint):
    assert hint in refusal(cut, text, 10).detail


def test_json_lines():
    blocks = cut('{"a": 1}\r\n\r\n{"a": "é"}'.encode("utf-16"), 1, json_lines_blocks)
    assert [(b.lines, b.data.decode()) for b in blocks] == [
        ([1], '{"a": 1}\n'),
        ([3], '{"a": "é"}\n'),
    ]


def test_a_live_pipe_is_not_waited_on_past_a_block():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb", 0) as sink:
        sink.write(b"a,y\n1,p\n2,q\n")
        assert next(csv_blocks(source, 2, ReadOptions())).lines == [2, 3]
