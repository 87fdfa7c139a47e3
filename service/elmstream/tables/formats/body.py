"""Reading a request body of any supported content type."""

from collections.abc import Collection
from functools import lru_cache

from elmstream.errors import TooLarge, Unreadable, UnsupportedFormat
from elmstream.limits import Limits
from elmstream.tables.formats.arrow.reader import read_arrow
from elmstream.tables.formats.charsets import to_utf8
from elmstream.tables.formats.csv.dialect import NeedsColumns
from elmstream.tables.formats.csv.reader import read_csv
from elmstream.tables.formats.json.reader import check_one_per_row, read_json, read_json_lines
from elmstream.tables.formats.pending import from_records, to_records
from elmstream.tables.formats.python_reader import from_python
from elmstream.tables.roles import checked_ids, id_texts, row_ids
from elmstream.tables.table import Body
from elmstream.tables.values.wording import quote

__all__ = [
    "ARROW",
    "CONTENT_TYPES",
    "CSV",
    "JSON",
    "JSON_LINES",
    "TSV",
    "Body",
    "NeedsColumns",
    "check_one_per_row",
    "checked_ids",
    "from_python",
    "from_records",
    "id_texts",
    "read_body",
    "row_ids",
    "to_records",
]

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
CSV = "text/csv"
TSV = "text/tab-separated-values"
ARROW = "application/vnd.apache.arrow.stream"
CONTENT_TYPES = (JSON, JSON_LINES, CSV, TSV, ARROW)


def read_body(
    data: bytes, content_type: str | None, limits: Limits, columns: Collection[str] | None = ()
) -> Body:
    """Read a decompressed request body.

    The names of a model's input `columns` overrule a guess at a CSV's header and delimiter. Pass
    None to have such a guess raise `NeedsColumns`, and fetch them only then.
    """
    kind, options = _parse_content_type(content_type or "")
    if len(data) > limits.max_body_bytes:
        raise TooLarge(
            "body_too_large",
            f"The body is over {limits.max_body_bytes:,} bytes. Send smaller blocks, or raise "
            "ELMSTREAM_MAX_BODY_BYTES.",
        )
    if not data or data.isspace():
        raise Unreadable(
            "empty_body", "The body is empty. With curl, send a file as --data-binary @FILE."
        )
    if kind == ARROW:
        return read_arrow(data, limits)
    data, warnings = to_utf8(data, options.get("charset"))
    if kind == JSON:
        body = read_json(data, limits)
    elif kind == JSON_LINES:
        body = read_json_lines(data, limits)
    else:
        body = read_csv(data, options, limits, kind == TSV, columns)
    body.warnings += warnings
    return body


@lru_cache(maxsize=32)
def _parse_content_type(header: str) -> tuple[str, dict[str, str]]:
    kind, *parameters = (part.strip() for part in header.lower().split(";"))
    if kind not in CONTENT_TYPES:
        raise UnsupportedFormat(
            "unsupported_media_type",
            f"{f'The content type is {quote(kind)}' if kind else 'There is no content type'}. "
            f"Send the header Content-Type: {JSON}, or {', '.join(CONTENT_TYPES[1:])}. "
            f"With curl: -H 'Content-Type: {CSV}'.",
        )
    pairs = (parameter.partition("=") for parameter in parameters)
    return kind, {key.strip(): value.strip(' "') for key, _, value in pairs}
