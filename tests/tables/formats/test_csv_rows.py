"""No row is dropped or merged in silence, whether a CSV is sent whole or cut into blocks."""

import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elmstream.errors import ElmstreamError
from elmstream.sources.files.formats.blocks import csv_blocks
from elmstream.sources.files.source import ReadOptions
from elmstream.tables.formats.body import CSV, NeedsColumns
from tests.tables.reading import Stream, codes, learn, read, refusal
from tests.tables.strategies import seeded


def cells(body):
    table = body.table
    columns = [table.cells(position).by_row() for position in range(table.width)]
    return [list(row) for row in zip(*columns, strict=True)]


def whole(text, columns=(), **options):
    """The header, the rows and what was reported."""
    content_type = "; ".join([CSV, *(f"{key}={value}" for key, value in options.items())])
    body = read(text, content_type, columns=columns)
    return (
        body.table.names,
        cells(body),
        [w.detail for w in body.warnings + body.empty_row_warnings],
    )


def in_blocks(text, columns=(), keep_empty=False, **options):
    said = []
    blocks = csv_blocks(
        io.BytesIO(text.encode()),
        2,
        ReadOptions(columns=columns, warn=said.append, **options),
        keep_empty,
    )
    bodies = [read(block.data, block.content_type) for block in blocks]
    assert not any(body.warnings or body.empty_rows for body in bodies)
    # The first line of a kind is reported at once, and all of that kind again at the end.
    last = {text[-20:]: text for text in said}
    return bodies[0].table.names, [row for body in bodies for row in cells(body)], [*last.values()]


BOTH = pytest.mark.parametrize("reader", [whole, in_blocks])
TABLE = ("a", "b", "y"), [["1.5", "20", "no"], ["10", "3", "big yes"]], []


@BOTH
@pytest.mark.parametrize("delimiter", ",\t;")
def test_stray_quotes_that_would_swallow_rows_are_refused_with_their_line(reader, delimiter):
    text = 'item,n,y\nnail,0,p\n"Big box,1,p\nnail,2,q\ntube 5",3,p\nnail,4,q\n'
    error = refusal(reader, text.replace(",", delimiter))
    assert (error.code, error.detail[:7]) == ("bad_csv", "Line 3 ")
    assert len(whole(text, quotes="trusted")[1]) == 3


@BOTH
def test_a_quote_that_may_join_two_rows_is_reported(reader):
    _, rows, said = reader('item,y\nnail,p\n"Big box,p\ntube 5",q\n')
    assert (len(rows), said[0][:18]) == (2, "A quote on line 3 ")


@BOTH
@pytest.mark.parametrize("cell", ["first\nnote,y\nlast", "1 Main St, Apt 2\nSalem, OR\nUSA"])
def test_a_cell_of_several_lines_stays_as_written(reader, cell):
    assert reader(f'note,y\n"{cell}",p\nplain,q\n')[1:] == ([[cell, "p"], ["plain", "q"]], [])


@BOTH
@pytest.mark.parametrize("rows", [[["red", "big", "p"], ["blue", "low", "q"]], [["1", "2", "p"]]])
def test_a_header_may_lack_a_name(reader, rows):
    text = "a,,y\n" + "".join(",".join(row) + "\n" for row in rows)
    assert reader(text) == (("a", "Unnamed: 1", "y"), rows, [])


@BOTH
@pytest.mark.parametrize(
    "text", ["red,small,no\nblue,small,yes\nred,big,no\nred,small,no\n", "5,1,no\n6,2,no\n"]
)
def test_a_first_row_whose_words_recur_below_it_is_not_taken_for_a_header(reader, text):
    error = refusal(reader, text)
    assert (error.code, "header=absent" in error.detail) == ("no_header", True)
    assert len(reader(text, header="absent")[1]) == text.count("\n")


def test_a_name_may_be_a_value_of_its_own_column():
    assert len(whole("age,smoker\n31,smoker\n45,never\n")[1]) == 2


@BOTH
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,y\n1,p\na,y\n2,q\n", "Left out line 3, where the header is repeated."),
        ("a,y\n1,p\n\ufeffa,y\n2,q\n", "Left out line 3, where the header is repeated."),
        ("a,y\r\n1,p\r\n\r\n,\r\n2,q\r\n", "Left out line 4, where every cell is empty."),
        ("a,y\n1,p\n2,q\n,\n,\n", "Left out 2 lines (4, 5), where every cell is empty."),
        ("Rows,2,\n\na,b,y\n1,2,p\n2,3,q\n", "Left out line 1 above the header."),
        ("a,y\nx,1\nz,2\nTotal,3\n\n", "Left out line 4, which holds totals."),
        ("a\n\n1\n2\n", "Left out line 2, where every cell is empty."),
    ],
)
def test_a_line_that_is_left_out_is_reported(reader, text, said):
    _, rows, warnings = reader(text)
    assert (len(rows), warnings[-1][: len(said)]) == (2, said)


def test_only_the_empty_rows_that_get_no_prediction_are_reported_with_predictions():
    stream = Stream()
    assert codes(stream.learn("a,b,y\n1,2,p\n,,\n3,4,q\n").warnings) == ["empty_rows"]
    assert (len(stream.inputs("a,b\n1,2\n,\n3,4\n")), stream.warnings) == (3, [])
    assert len(stream.inputs("a,b\n1,2\n,\n3,4\n,\n")) == 3
    assert "line 5" in stream.warnings[0].detail


@BOTH
@pytest.mark.parametrize(
    "values", [["a|b", "c|d", "e|f"], ["a;b", "c;d"], ["1 2", "3 4"], ["```x", "z"]]
)
@pytest.mark.parametrize("name", ["tags", "my tags"])
def test_the_models_single_column_is_not_split(reader, values, name):
    rows = [[value] for value in values]
    assert reader("\n".join([name, *values, ""]), [name]) == ((name,), rows, [])
    assert reader("\n".join([*values, ""]), [name], header="absent")[1] == rows


@BOTH
def test_the_models_names_are_a_header_whatever_they_look_like(reader):
    assert reader("1.5,2.5\n3,4\n", ["1.5", "2.5"]) == (("1.5", "2.5"), [["3", "4"]], [])
    assert reader("a  b\n1  2\n", ["a", "b"]) == (("a", "b"), [["1", "2"]], [])


def test_only_a_guess_asks_for_the_models_columns():
    assert read("a;y\n1;p\n", columns=None).rows == 1
    with pytest.raises(NeedsColumns):
        read("tags\na|b\nc|d\n", columns=None)


@BOTH
@pytest.mark.parametrize(
    "text",
    [
        'a     b   y\n1.5   20  no\n10    3   "big yes"\n',
        '   a   b  y  \r\n 1.5  20  no\r\n  10   3  "big yes" \r\n',
        'a b y\n1.5 20 no\n10 3 "big yes"\n',
        '"a" "b" "y"\n"1" 1.5 20 "no"\n"2" 10 3 "big yes"\n',
    ],
)
def test_columns_aligned_by_spaces(reader, text):
    assert reader(text) == reader(text, delimiter="space") == TABLE


def test_single_spaces_that_were_declared_may_have_an_empty_cell_between_them():
    X = learn("a b y\n1  p\n2 3 q\n", "text/csv; delimiter=space").X
    np.testing.assert_array_equal(X, [[1, np.nan], [2, 3]])


@BOTH
@pytest.mark.parametrize("delimiter", "\t,")
def test_the_row_names_of_r_are_left_out(reader, delimiter):
    text = '"a","b","y"\n"1",1.5,20,"no"\n"2",10,3,"big yes"\n'.replace(",", delimiter)
    assert reader(text) == TABLE


@BOTH
def test_row_names_that_are_not_certain_are_reported(reader):
    *table, said = reader("a\tb\ty\nAudi\t1.5\t20\tno\nFiat\t10\t3\tbig yes\n")
    assert (tuple(table), "taken for its name" in said[0]) == (TABLE[:2], True)


_WORDS = st.sampled_from(["red", "5", "2.5", "", "", "a", "y", "Total", "x|z", "x;z", "two words"])
_QUOTED = st.sampled_from(['say "hi"', "one\ntwo", "x\na,b,y\nz", "p, q"])
_ROWS = st.lists(_WORDS | _WORDS | _QUOTED, min_size=3, max_size=3) | st.sampled_from(
    [["a", "b", "y"], ["", "", ""], ["Total", "5", "5"]]
)


def reported(said):
    found = (re.match(r"Left out (?:line \d+|(\d+) lines)", text) for text in said)
    return sum(int(match[1] or 1) for match in found if match)


@BOTH
def test_rows_in_equal_rows_read_plus_rows_reported(reader):
    accepted = []

    @seeded(150)
    @given(st.sampled_from(["a,b,y", "a,,y"]), st.lists(_ROWS, min_size=1, max_size=7))
    def check(header, rows):
        text = io.StringIO()
        csv.writer(text).writerows([header.split(","), *rows])
        try:
            _, found, said = reader(text.getvalue())
        except ElmstreamError:
            return
        assert len(found) + reported(said) == len(rows)
        accepted.append(reported(said))

    check()
    assert len(accepted) > 100
    assert sum(map(bool, accepted)) > 30


def test_stray_quotes_are_reported_where_a_space_follows_each_comma():
    lines = [f"{row}, w{row}, a" for row in range(50)]
    lines[3], lines[40] = '3, "w3, a', '40, w40", a'
    assert codes(read("\n".join(["n,t,y", *lines])).warnings) == ["multiline_cell"]


def test_a_letter_whose_lines_end_in_commas_is_one_cell():
    assert read('text,y\n"Hi John,\nCan you send it?\nThanks,\nBob",ham\n').rows == 1
