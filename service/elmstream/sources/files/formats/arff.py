"""ARFF, the format of Weka, MOA and OpenML, dense or sparse. Rows are posted as CSV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from elmstream.config import ColumnType
from elmstream.errors import Unreadable
from elmstream.sources.files.formats.blocks import FileBlock, in_blocks
from elmstream.sources.files.formats.columns import csv_cell
from elmstream.sources.files.formats.decoding import decoded
from elmstream.sources.files.formats.text import CsvSource
from elmstream.tables.formats.body import CSV
from elmstream.tables.values.wording import quote

_CONTENT_TYPE = f"{CSV}; delimiter=comma; header=present; decimal=point"

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%\s]|(?<=\S)%|\s(?!%))*+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.I)
_BY_COMMAS = re.compile(rf"\s*+((?:\d+\s+)?(?:{_QUOTED})|[^,]*?)\s*,")
_BY_SPACES = re.compile(rf"{_QUOTED}|\S+")
_IS_QUOTED = re.compile(_QUOTED)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
_STRPTIME = {
    **{"yyyy": "%Y", "yy": "%y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B"},
    **{"d": "%d", "dd": "%d", "EEE": "%a", "EEEE": "%A", "H": "%H", "HH": "%H"},
    **{"h": "%I", "hh": "%I", "a": "%p", "m": "%M", "mm": "%M", "s": "%S", "ss": "%S"},
    **{"SSS": "%f", "Z": "%z", "X": "%z", "XX": "%z", "XXX": "%z", "%": "%%"},
}


@dataclass(frozen=True)
class _Attribute:
    """`cells` maps a nominal attribute's values to CSV. `date_format` is "" for ISO 8601."""

    name: str
    type: ColumnType | None
    cells: dict[str, str] | None = None
    date_format: str | None = None

    @property
    def omitted(self) -> str:
        """The cell that a sparse row leaves out: zero, which is a nominal's first value."""
        if self.cells:
            return next(iter(self.cells.values()))
        return "0" if self.type == "number" else ""

    def cell(self, token: str) -> str:
        if token in ("?", ""):
            return ""
        value = _unquoted(token)
        if self.cells is not None:
            if value not in self.cells:
                raise ValueError(f"{quote(value)} is not a declared value of {quote(self.name)}")
            return self.cells[value]
        if self.date_format:
            moment = datetime.strptime(value, self.date_format)
            return (moment if "%y" in self.date_format.lower() else moment.time()).isoformat()
        return value if self.type == "number" and value is token else csv_cell(value)


class ArffSource(CsvSource):
    def _blocks(self, rows: int, keep_empty: bool) -> Iterator[FileBlock]:
        with decoded(self._file, self.options) as text:
            lines = ((n, line) for n, line in enumerate(map(_uncommented, text), 1) if line)
            attributes = _read_header(lines)
            self.declared_types = {a.name: a.type for a in attributes if a.type}
            head = ",".join(csv_cell(a.name) for a in attributes).encode() + b"\n"
            yield from in_blocks(head, _read_rows(lines, attributes), rows, _CONTENT_TYPE)


def _read_header(lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        with _at_line(number):
            if declared := _ATTRIBUTE.fullmatch(line):
                attributes.append(_attribute(_unquoted(declared[1]), declared[2]))
            elif line.lower() == "@data" and attributes:
                return attributes
            elif not re.match("@(relation|input|output)", line, re.I):  # KEEL adds the last two
                raise ValueError("expected `@attribute NAME TYPE`, and after those `@data`")
    raise Unreadable("bad_arff", "The ARFF has no line `@data`.")


def _attribute(name: str, declaration: str) -> _Attribute:
    if declaration.startswith("{") and declaration.endswith("}"):
        tokens = _split(declaration[1:-1])
        values = tokens if len(tokens) > 1 else _BY_SPACES.findall(tokens[0]) + tokens
        return _Attribute(name, "category", {v: csv_cell(v) for v in map(_unquoted, values)})
    if re.match("numeric|real|integer", declaration, re.I):
        return _Attribute(name, "number")
    kind, *rest = declaration.split(None, 1)
    if kind.lower() == "string":
        return _Attribute(name, None)
    if kind.lower() == "date":
        pattern = _unquoted(rest[0]) if rest else ""
        return _Attribute(name, None, date_format=_JAVA_FIELD.sub(_strptime_field, pattern))
    raise ValueError(
        f"the type {quote(kind)} can't be read. Use numeric, string, date or a list of values"
    )


def _strptime_field(field: re.Match[str]) -> str:
    if field[1] is not None:
        return field[1].replace("%", "%%")
    if field[0] not in _STRPTIME:
        raise ValueError(f"{quote(field[0])} in a date's format can't be read. Use ISO 8601")
    return _STRPTIME[field[0]]


def _read_rows(
    lines: Iterator[tuple[int, str]], attributes: list[_Attribute]
) -> Iterator[tuple[int, bytes]]:
    omitted = [attribute.omitted for attribute in attributes]
    for number, line in lines:
        with _at_line(number):
            if line.endswith("}") and re.search(r"[,}\s]\s*\{[\d.eE\s+-]+\}$", line):
                raise ValueError("the row ends in a weight. Make it an attribute, and use --weight")
            sparse = line.startswith("{")
            cells = _sparse(line, attributes, omitted) if sparse else _dense(line, attributes)
        yield number, (",".join(cells) or '""').encode()


def _dense(line: str, attributes: list[_Attribute]) -> list[str]:
    tokens, width = _split(line), len(attributes)
    if len(tokens) == 1 < width:
        tokens = _BY_SPACES.findall(line)
    elif tokens[width:] == [""]:  # MOA ends each row with a comma
        tokens.pop()
    if len(tokens) != width:
        raise ValueError(f"the row has {len(tokens):,} values, for {width:,} attributes")
    return list(map(_Attribute.cell, attributes, tokens))


def _sparse(line: str, attributes: list[_Attribute], omitted: list[str]) -> list[str]:
    if not (line := line.removesuffix(",")).endswith("}"):
        raise ValueError("the sparse row has no closing brace")
    cells = omitted.copy()
    for entry in filter(None, _split(line[1:-1])):
        index, *value = entry.split(None, 1)
        if not (value and index.isdecimal() and int(index) < len(cells)):
            raise ValueError(f"{quote(entry)} is not an index below {len(cells):,} and a value")
        cells[int(index)] = attributes[int(index)].cell(value[0])
    return cells


def _split(text: str) -> list[str]:
    if "'" in text or '"' in text:
        return _BY_COMMAS.findall(text + ",")
    return [token.strip() for token in text.split(",")]


def _unquoted(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    if not _IS_QUOTED.fullmatch(token):
        raise ValueError(f"the quote in {quote(token)} doesn't close at the value's end")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _uncommented(line: str) -> str:
    """A comment starts the line or follows a space, so that an unquoted `5%` is a value."""
    line = line.strip()
    before = "%" in line and _BEFORE_COMMENT.match(line)
    return before[0].rstrip() if before else line


@contextmanager
def _at_line(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Unreadable("bad_arff", f"line {number:,}: {error}.") from None
