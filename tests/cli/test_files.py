"""`learn` and `predict` on files as people save them."""

import csv
import gzip
import io
import json

import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

from elmstream.sources.files.formats import json_array

ROWS = [
    {"size": i % 10 + 0.5, "town": ["Köln", 'a "b",\nc'][i % 2], "target": ["é", "b"][i % 10 > 4]}
    for i in range(60)
]
TARGETS = [row["target"] for row in ROWS]


def as_csv(rows=ROWS, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(rows=ROWS):
    table, file = pa.Table.from_pylist(rows), io.BytesIO()
    table = table.set_column(1, "town", table["town"].dictionary_encode())
    pyarrow.parquet.write_table(table, file, row_group_size=17)
    return file.getvalue()


def as_plain_parquet(rows):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue()


def as_arrow(new, **options):
    table, file = pa.Table.from_pylist(ROWS), io.BytesIO()
    table = table.set_column(1, "town", table["town"].dictionary_encode())
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, 5)
    return file.getvalue()


def as_json_lines(rows=ROWS):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def table(result):
    return list(csv.DictReader(io.StringIO(result.out, newline="")))


FILES = {
    "plain": as_csv().encode(),
    "bom": as_csv().encode("utf-8-sig"),
    "utf-16 tabs": as_csv(delimiter="\t").encode("utf-16"),
    "german excel": f"Bericht\r\n\r\n{as_csv(delimiter=';')};;\r\n".replace(".5", ",5").encode(
        "cp1252"
    ),
    "gzip": gzip.compress(as_csv().encode()),
    "json lines": as_json_lines(),
    "json lines, gzip": gzip.compress(as_json_lines()),
    "json array": json.dumps(ROWS).encode(),
    "json array, indented": json.dumps(ROWS, indent=2, ensure_ascii=False).encode("utf-16"),
    "json array, gzip": gzip.compress(json.dumps(ROWS).encode("utf-8-sig")),
    "parquet": as_parquet(),
    "parquet, gzip": gzip.compress(as_parquet()),
    "feather": as_arrow(pa.ipc.new_file, compression="zstd"),
    "arrow stream": as_arrow(pa.ipc.new_stream),
}


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_rows(command, write, model, form, piped):
    file, stdin = ("-", FILES[form]) if piped else (write(FILES[form], "rows"), None)
    command("learn", file, "--block-rows", 25, stdin=stdin)
    assert "Skipped 60" in command("learn", file, "--block-rows", 7, stdin=stdin).out
    summary = model.summary()
    assert (summary["rows_seen"], summary["version"], summary["classes"]) == (60, 3, ["b", "é"])
    assert [column["type"] for column in summary["columns"]] == ["number", "category"]
    rows = table(command("predict", file, "--block-rows", 25, "--keep", "town", stdin=stdin))
    assert rows == [{"town": row["town"], "prediction": row["target"]} for row in ROWS]


@pytest.mark.parametrize(
    "text", [as_csv(), json.dumps(ROWS, ensure_ascii=False)], ids=["csv", "json array"]
)
def test_an_assumed_encoding_is_reported_once_with_the_flag_that_settles_it(command, write, text):
    file = write(text.encode("cp1252"))
    assert command("learn", file).err.count("as in --encoding windows-1252.") == 1
    assert command("predict", file, "--encoding", "windows-1252").err == ""


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ("Title\n\n" + as_csv() + "\noops,x,b\n", 'line 95, column "size"'),
        (as_csv() + "1,x,b,extra\n", "line 92 has 4 cells"),
        (as_csv() + '1,"x,b\n2,y,b\n', "Line 92 opens a quote"),
        (as_json_lines() + b'\n{"size": 1, "town": "x"}\n', "line 62"),
        (as_json_lines() + b'{"size": 1,, "town": "x"}\n', "line 61, character"),
        (json.dumps([*ROWS, {**ROWS[0], "size": "oops"}]), 'record 61, column "size"'),
        (json.dumps(ROWS)[:-5], "record 60"),
        (as_parquet([*ROWS, {**ROWS[0], "target": None}]), "row 61"),
    ],
    ids=["cell", "ragged", "quote", "no target", "json", "array", "cut array", "parquet"],
)
@pytest.mark.parametrize("is_new", [True, False], ids=["new", "old"])
def test_an_error_gives_the_line_in_the_file(command, write, content, place, is_new):
    if not is_new:
        command("learn", write(as_csv(ROWS[1:]), "other.csv"))
    result = command("learn", write(content), "--block-rows", 25, status=1)
    assert "rows.csv: " in result.err
    assert place in result.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,target\n", "empty"),
        (FILES["gzip"][:-20], "cut short"),
        (FILES["parquet"][:-20], "Parquet"),
        (FILES["feather"][:-20], "this Arrow"),
        (b"PK\x03\x04\x14\x00", "save it as CSV"),
        (b"[ ]", "empty"),
        (b"[[1, 2]]", "Expecting an object"),
        (json.dumps(ROWS)[:-1], "cut short"),
        (json.dumps(ROWS) * 2, "trailing garbage"),
        (json.dumps({"target": "target", "records": ROWS}), "jq .records"),
        (b"# exported today\n" + as_json_lines(), "line 1, character"),
        (b"a;target\n1,234;x\n", "with --decimal point"),
        (b"1.5,2\n3.5,4\n", "use --header present"),
        (b"a,b\n1,x\n", "--target"),
        (b"a,target\n1,50\n", "--task regression"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_cannot_be_learned_leaves_no_model(command, write, model, content, message):
    assert message in command("learn", write(content), config=False, status=1).err
    assert model.get().status_code == 404


@pytest.mark.parametrize("characters", [1, 2, 7, 50])
def test_an_array_is_copied_as_written_wherever_a_read_ends(monkeypatch, characters):
    monkeypatch.setattr(json_array, "READ_CHARACTERS", characters)
    records = ['{"a": 1.50, "b": "}],\\"\\n"}', "{}", '{"a": -1e3, "c": [true, null]}']
    array = io.StringIO(" [\n" + " ,\r\n".join(records) + "\n]\n")
    assert [record.decode() for record in json_array.records(array)] == records


@pytest.mark.parametrize("inputs", [["size"], ["size", "town"]], ids=len)
@pytest.mark.parametrize(
    "save",
    [
        as_csv,
        lambda rows: as_csv(rows, delimiter=";", quoting=csv.QUOTE_ALL).replace(".5", ",5"),
        as_json_lines,
        as_plain_parquet,
    ],
    ids=["csv", "german", "json", "parquet"],
)
def test_a_column_that_the_model_lacks_can_be_kept(command, write, save, inputs):
    command("learn", write(as_csv([{n: row[n] for n in [*inputs, "target"]} for row in ROWS])))
    rows = [{"Ref": f'r,;"\n{i}', **{n: row[n] for n in inputs}} for i, row in enumerate(ROWS)]
    rows.append({"Ref": "last", **dict.fromkeys(inputs)})
    found = table(command("predict", write(save(rows)), "--keep", "ref", "--block-rows", 25))
    assert [row["ref"] for row in found] == [row["Ref"] for row in rows]
    assert [row["prediction"] for row in found[:-1]] == TARGETS


def test_parquet_of_any_column_types_can_be_shuffled(command, write, model):
    columns = {
        "view": pa.array(["a", "b"], pa.string_view()),
        "time": pa.array([0, 1], pa.timestamp("ns", "UTC")),
        "amount": pa.array([1, 2], pa.decimal128(5, 2)),
        "nested": [[1], [2]],
        "bytes": [b"\xff", None],
        "target": [True, False],
    }
    file = write(b"")
    pyarrow.parquet.write_table(pa.table(columns), file)
    command("learn", file, "--shuffle", "--ignore", "nested", "--ignore", "bytes")
    types = [column["type"] for column in model.summary()["columns"]]
    assert types == ["category", "timestamp", "number", "ignore", "ignore"]


def test_a_file_from_polars_is_read(command, write, posted):
    frame = polars.DataFrame(ROWS).with_columns(polars.col("town").cast(polars.Categorical))
    frame.write_ipc(file := write(b""))
    command("learn", file)
    assert posted == ROWS


@pytest.mark.parametrize(("mark", "name"), [("^", "^"), (":", "colon"), ("   ", "space")])
def test_a_delimiter_can_be_named(command, write, posted, mark, name):
    file = write([mark.join(row) for row in (["town", "target"], ["a;b", "x;y"], ["c;d", "x;z"])])
    command("learn", file, "--delimiter", name)
    assert posted == [{"town": "a;b", "target": "x;y"}, {"town": "c;d", "target": "x;z"}]


def test_the_models_single_column_is_not_split(command, write):
    command("learn", write(["genre,target", *["Action|Comedy,a", "Drama|War,b"] * 5]))
    found = table(command("predict", write(["genre", "Action|Comedy", "Drama|War"])))
    assert [row["prediction"] for row in found] == ["a", "b"]


def test_a_misspelt_column_to_ignore_is_refused(command, write):
    assert (
        '"twon" is missing' in command("learn", write(as_csv()), "--ignore", "twon", status=1).err
    )


def test_a_missing_file_is_named(command, tmp_path):
    assert "nope.csv: No such file" in command("predict", tmp_path / "nope.csv", status=1).err


def test_an_empty_row_gets_its_line_of_output(command, write):
    command("learn", write(as_csv()))
    file = write(["size,town", "0.5,Köln", ",", "", "9.5,x", ","])
    rows = table(command("predict", file, "--block-rows", 2, "--keep", "size"))
    assert [row["size"] for row in rows] == ["0.5", "", "9.5"]


def test_text_never_becomes_a_formula(command, write):
    labels = ["=1+1", "@sum(A1)", "+cmd", "-2+3", "-1", "plain"]
    rows = [{"=name": f"\t={label}", "target": label} for label in labels] * 5
    file = write(as_csv(rows))
    command("learn", file)
    found = table(command("predict", file, "--keep", "=name", "--probabilities"))[:6]
    assert [row["prediction"] for row in found] == [f"'{x}" for x in labels[:4]] + labels[4:]
    assert found[0]["'=name"] == "'\t==1+1"
    assert float(found[0]["probability_=1+1"]) > 0.5


def test_intervals_and_rows_kept_for_labels(command, write, model):
    file = write(["ref,a,target", *(f"r{i},{i % 9},{i % 9 + i % 2 / 10}" for i in range(80))])
    command("learn", file, "--id", "ref")
    row = table(command("predict", file, "--interval", 0.9, "--id", "ref"))[4]
    assert row["ref"] == "r4"
    assert float(row["low"]) < float(row["prediction"]) < float(row["high"])
    assert float(row["prediction"]) == pytest.approx(4, abs=0.3)
    assert model.summary()["labels"]["pending"] == 80
