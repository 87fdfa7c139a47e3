"""Text as editors and spreadsheets encode it, turned into UTF-8."""

import codecs

from elmstream.errors import Notice, Unreadable, UnsupportedFormat
from elmstream.tables.values.wording import quote

_UNDECLARED = (
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
_NOT_TEXT = {
    b"\x1f\x8b": "is gzip. Add the header Content-Encoding: gzip",
    b"PK\x03\x04": "is a zip file or an Excel workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save it as CSV",
    b"PAR1\x15": "is Parquet. Send it as an Arrow stream or as CSV",
    b"\xff\xff\xff\xff": "is Arrow. Send Content-Type: application/vnd.apache.arrow.stream",
}
_SIGNATURES = tuple(_NOT_TEXT)
# Python's registry also holds transforms, such as punycode and zlib, that are not charsets.
_FAMILIES = ("utf-8", "utf-16", "utf-32", "cp", "iso8859", "mac-", "koi8", "euc", "gb", "big5")
_CHARSETS = (*_FAMILIES, "shift_jis", "iso2022", "tis-620")
_ASSUMED = Notice(
    "assumed_charset",
    "The body is not valid UTF-8, so it was read as Windows-1252. If it is damaged UTF-8 or in "
    "another encoding, its text is misread. Name the encoding, as in Content-Type: text/csv; "
    "charset=windows-1252.",
)


def find_encoding(data: bytes, charset: str | None = None) -> str:
    """Name the codec for `data`, which may be only the start of a file. `charset` is obeyed."""
    if data.startswith(_SIGNATURES):
        problem = next(text for start, text in _NOT_TEXT.items() if data.startswith(start))
        raise Unreadable("not_text", f"The body {problem}.")
    if charset:
        return _codec(charset)
    import chardet  # it takes 80 ms, and ASCII bodies never need it

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_UNDECLARED)
    return _codec(found["encoding"] or "utf-8")


def charset_warnings(encoding: str, charset: str | None) -> tuple[Notice, ...]:
    """Nearly any bytes are valid Windows-1252, so finding it proves nothing."""
    return (_ASSUMED,) if encoding == "cp1252" and not charset else ()


def to_utf8(data: bytes, charset: str | None = None) -> tuple[bytes, tuple[Notice, ...]]:
    """Return `data` as valid UTF-8 with no byte-order mark, and any warning."""
    plain = charset in (None, "utf-8") and 0 not in data[:4] and not data.startswith(_SIGNATURES)
    if plain and data.isascii():
        return data, ()
    encoding = find_encoding(data, charset)
    try:
        text = data.decode(encoding)
        utf8 = data if encoding == "utf-8" else text.encode()
    except UnicodeError as error:
        raise Unreadable(
            "bad_encoding",
            f"The body is not valid {encoding} at byte {getattr(error, 'start', 0):,}. Save it as "
            "UTF-8, or name its encoding, as in Content-Type: text/csv; charset=shift_jis.",
        ) from None
    return utf8.removeprefix(codecs.BOM_UTF8), charset_warnings(encoding, charset)


def _codec(charset: str) -> str:
    try:
        name = codecs.lookup(charset[:40]).name
    except (LookupError, ValueError):
        name = ""
    if name == "ascii":
        return "utf-8"
    if not name.startswith(_CHARSETS):
        raise UnsupportedFormat(
            "unsupported_charset", f"The charset {quote(charset)} is not known. Send UTF-8."
        )
    return "cp1252" if name == "iso8859-1" else name  # as browsers do
