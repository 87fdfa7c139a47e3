import codecs
import gzip

import numpy as np
import pytest

from elmstream.tables.formats.body import TSV
from tests.tables.reading import Stream, assert_same, codes, learn, refusal

CLEAN = """\
age,income,city,y
31,52000.5,Zürich,yes
45,-1250.75,São Paulo,no
27,,Oslo,no
"""
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")


def each_line(change, text=CLEAN):
    return "".join(f"{change(line)}\n" for line in text.splitlines())


def indexed(name):
    labels = iter([name, 0, 1, 2])
    return each_line(lambda line: f"{next(labels)},{line}")


SAVED_AS = {
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-32 without a mark": CLEAN.encode("utf-32-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal commas": DECIMAL_COMMAS,
    "decimal commas, tabs": DECIMAL_COMMAS.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("52000.5", '"52000,5"').replace(
        "-1250.75", '"-1250,75"'
    ),
    "thousands commas": CLEAN.replace("52000.5", '"52,000.5"'),
    "thousands points": DECIMAL_COMMAS.replace("52000", "52.000"),
    "thousands spaces": DECIMAL_COMMAS.replace("52000", "52\xa0000"),
    "exponent": CLEAN.replace("52000.5", "5.20005E+04"),
    "typographic minus": CLEAN.replace("-", "−"),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted and padded": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "padded": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("age,income,city,y", "AGE,Income,City,Y"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows": CLEAN.replace("yes\n", "yes\n,,,\n") + ",,,\n,,,\n",
    "trailing delimiters": each_line(lambda line: line + ","),
    "trailing delimiters below the header": CLEAN.replace("s\n", "s,\n").replace("o\n", "o,\n"),
    "title": "Customers, spring\n\n" + CLEAN,
    "title as wide as the table": "Customers, north, spring, 2024\n" + CLEAN,
    "padded header": CLEAN.replace("age,income,city,y", "age, income, city, y"),
    "title from a spreadsheet": "Customers,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nRows,3\n" + CLEAN,
    "comment": "# made by a script\n" + CLEAN,
    "group names": "person,,place,\n" + CLEAN,
    "index": indexed(""),
    "index saved twice": indexed("Unnamed: 0"),
    "two files joined": CLEAN.replace("27,", "age,income,city,y\n27,"),
    "code fence": f"```csv\n{CLEAN}```\n",
    **{f"gap as {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", "N/A", "?", "nan")},
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_saved_another_way_reads_as_the_clean_one(form):
    clean = Stream()
    expected = clean.learn(CLEAN)
    assert_same(learn(SAVED_AS[form]), expected)
    assert_same(clean.learn(SAVED_AS[form]), expected)


def test_the_clean_file():
    block = learn(CLEAN)
    np.testing.assert_array_equal(block.X[:, :2], [[31, 52000.5], [45, -1250.75], [27, np.nan]])
    assert block.schema.categorical == (False, False, True)
    assert block.warnings == []


def test_quoted_cells_may_hold_delimiters_quotes_and_line_breaks():
    block = learn('a,y\n1,"x, ""z""\nw"\n2,5" nail\n')
    assert block.schema.classes == ('x, "z"\nw', '5" nail')


@pytest.mark.parametrize(
    ("text", "status", "code", "row", "hint"),
    [
        ("", 400, "empty_body", None, "--data-binary"),
        (CLEAN.replace("\n", ""), 422, "no_line_breaks", None, "--data-binary"),
        ("a,y\n", 422, "empty_block", None, "header"),
        ("5.1,3.5,a\n4.9,3.0,b\n", 422, "no_header", None, "column names"),
        ("a,b,y\n1,2,x\n\n1,x\n3,4,x\n", 422, "ragged_rows", 1, "2 cells"),
        ("a,b,y\n1,2,x\n1,2,3,x\n3,4,x\n", 422, "ragged_rows", 1, "4 cells"),
        ("a,b,y\n1,2,3,x\n", 422, "ragged_rows", 0, "4 cells"),
        ('a,y\n1,x\n2,"x\n3,z\n', 400, "bad_csv", 1, "quote"),
        ("a,b,y\n1,2,x,\n3,4,x\n", 422, "ragged_rows", 0, "4 cells"),
        ("a b y\n1 2 x\n", 422, "missing_target", None, "delimiter=space"),
        ("a,a,y\n1,2,x\n", 422, "duplicate_column", None, '"a"'),
        ("a,y\nkg,class\n1.5,x\n2.5,z\n", 422, "not_a_number", 0, "units"),
        ("a,y\n1,x\n,\ninf,z\n", 422, "number_out_of_range", 2, "float32"),
        ("a,y\n1,x\n1e39,z\n", 422, "number_out_of_range", 1, "float32"),
        ("a;y\n1,5;x\n2.5;x\n3,5;x\n", 422, "ambiguous_number", 1, "decimal mark"),
        (gzip.compress(b"a,y\n1,x\n"), 400, "not_text", None, "Content-Encoding"),
        (b"PK\x03\x04....", 400, "not_text", None, "Excel"),
        (b"a,y\n1,\x81\x8d\n", 400, "bad_encoding", None, "charset"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(text, status, code, row, hint):
    error = refusal(learn, text)
    assert (error.status, error.code, error.row) == (status, code, row)
    assert hint in error.detail


@pytest.mark.parametrize(
    ("text", "parameters", "value"),
    [
        ("a,y\n1.234,x\n", "", 1.234),
        ("a\ty\n1.234\tx\n", "", 1.234),
        ("a;y\n1.234;x\n0.5;x\n", "", 1.234),
        ("a;y\n1.234;x\n0,5;x\n", "", 1234),
        ("a;b;y\n1.234;0,5;x\n", "", 1234),
        ("a;b;y\n1,234;0,5;x\n", "", 1.234),
        ('a,b,y\n"1,234",0.5,x\n', "", 1234),
        ('a,y\n"1,234",x\n"1,234,567",x\n', "", 1234),
        ("a;y\n1.234;x\n", "; decimal=comma", 1234),
        ("a;y\n1.234;x\n", "; decimal=point", 1.234),
        ("a,y\n1.234,x\n", "; decimal=comma", 1234),
        ('a,y\n"1,234",x\n', "; decimal=point", 1234),
        ("a;y\n1.234;x\n", "", None),
        ("a;y\n1,234;x\n", "", None),
        ("a\ty\n1.200\tx\n950\tx\n", "", None),
        ('a,y\n"1,234",x\n', "", None),
        ('a,b,y\n1.234,"0,5",x\n', "", None),
    ],
)
def test_a_number_with_two_readings_needs_evidence(text, parameters, value):
    if value is None:
        error = refusal(learn, text)
        assert (error.code, error.row, error.column) == ("ambiguous_number", 0, "a")
        assert "decimal=point" in error.detail
    else:
        assert learn(text, f"text/csv{parameters}").X[0, 0] == value


def test_a_model_remembers_the_decimal_mark_for_a_later_single_row():
    stream = Stream()
    stream.learn("a;y\n0,5;x\n")
    assert refusal(stream.inputs, "a;y\n1.234;\n").code == "ambiguous_number"
    assert stream.inputs("a;y\n1,234;\n")[0, 0] == 1.234
    assert stream.inputs("a\n1.234\n")[0, 0] == 1.234
    stream.learn("a,y\n0.5,x\n")
    assert stream.inputs('a,y\n"1,234",\n')[0, 0] == 1234


@pytest.mark.parametrize(
    ("first", "later", "value"),
    [
        ("a\tcode\ty\n0.5\tx\tp\n", "a\tcode\ty\n1.234\t1,2\tp\n", 1.234),
        ("a;code;y\n0,5;x;p\n", "a;code;y\n1,234;2.1;p\n", 1.234),
        ("a;b;y\n0.5;1;p\n", "a;b;y\n1,234;2,1;p\n", 1.234),
    ],
)
def test_only_number_columns_show_the_decimal_mark(first, later, value):
    stream = Stream()
    stream.learn(first)
    assert stream.inputs(later)[0, 0] == stream.learn(later).X[0, 0] == value


def test_tsv_is_split_at_tabs_unless_it_is_plainly_csv():
    stream = Stream()
    X = stream.learn("a\ty\nOslo, Norway\tp\nRome, Italy\tp\n", TSV).X
    np.testing.assert_array_equal(stream.inputs("a\nOslo, Norway\nRome, Italy\n", TSV), X)
    assert_same(learn(CLEAN, TSV), learn(CLEAN))


def test_of_two_delimiters_that_fit_the_one_that_leaves_numbers_whole_wins():
    assert learn("a, kg;b, cm\n70,5;180,5\n", target="b, cm").y.tolist() == [[180.5]]
    assert learn("a,b;c,y\n1,x;z,p\n").schema.field_columns == ("a", "b;c")


def test_a_row_of_totals_is_left_out_with_a_warning():
    block = learn("shop,a,y\nx,1,1.5\nz,2,2.25\nTotal,3,3.75\n")
    assert (len(block.X), codes(block.warnings)) == (2, ["totals_row"])
    assert len(learn("shop,a,y\nx,1,1.5\nz,2,2.25\nTotal,1,0.5\n").X) == 3


def test_an_empty_row_between_others_keeps_its_prediction():
    stream = Stream()
    stream.learn("a,b,y\n1,2,x\n")
    X = stream.inputs("a,b\n1,2\n,\n3,4\n,\n")
    np.testing.assert_array_equal(X, [[1, 2], [np.nan, np.nan], [3, 4]])


def test_the_content_type_can_spell_out_the_layout():
    stream = Stream()
    stream.learn("1.5:2.5:y\n1:2:x\n", "text/csv; header=present; delimiter=colon")
    assert list(stream.types) == ["1.5", "2.5"]
    assert stream.inputs("3,4\n5,6", "text/csv; header=absent").tolist() == [[3, 4], [5, 6]]
    japanese = learn("a,y\n1,東京\n".encode("shift_jis"), "text/csv; charset=Shift_JIS")
    assert japanese.schema.classes == ("東京",)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("word", ["€5", "½", "café", "ÅÄÖ"])
def test_the_encoding_of_a_tiny_body_is_found(word, encoding):
    assert learn(f"a,y\n1,{word}".encode(encoding)).schema.classes == (word,)


@pytest.mark.parametrize(
    ("data", "content_type", "warnings"),
    [
        ("a,y\n1,Köln\n2,Köln\n".encode() + b"3,caf\xe9\n", "text/csv", ["assumed_charset"]),
        ("a,y\n1,東京\n".encode("shift_jis"), "text/csv", ["assumed_charset"]),
        ('{"a": 1, "y": "café"}'.encode("cp1252"), "application/x-ndjson", ["assumed_charset"]),
        ("a,y\n1,café\n".encode("cp1252"), "text/csv; charset=windows-1252", []),
        ("a,y\n1,café\n".encode(), "text/csv", []),
        ("a,y\n1,café\n".encode("utf-16"), "text/csv", []),
    ],
)
def test_windows_1252_is_never_assumed_in_silence(data, content_type, warnings):
    assert codes(learn(data, content_type).warnings) == warnings


def test_a_declared_charset_is_obeyed():
    error = refusal(learn, "a,y\n1,café\n".encode("cp1252"), "text/csv; charset=utf-8")
    assert (error.status, error.code) == (400, "bad_encoding")
    assert learn("a,y\n1,é\n", "text/csv; charset=windows-1252").schema.classes == ("Ã©",)
    assert learn("\ufeffy,a\né,1\n", "text/csv; charset=utf-8").schema.classes == ("é",)


@pytest.mark.parametrize(
    "content_type",
    [
        "application/x-www-form-urlencoded",
        "text/plain",
        "text/csv; charset=zlib",
        "text/csv; decimal=dot",
    ],
)
def test_an_unknown_content_type_is_415(content_type):
    assert refusal(learn, CLEAN, content_type).status == 415
