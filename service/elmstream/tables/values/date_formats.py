"""Which strptime patterns fit a column of dates that are not in ISO 8601."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from elmstream.tables.values.timestamps import read_formatted, read_timestamp

_NUMERIC = ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
_PATTERNS = (
    *(pattern.replace("/", mark) for mark in "/.-" for pattern in _NUMERIC),
    *("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%d %b %y", "%d-%b-%y", "%d %b, %Y"),
    *("%b %d, %Y", "%b %d %Y", "%b-%d-%Y", "%b. %d, %Y", "%Y-%b-%d", "%b %Y", "%b-%Y"),
    *("%a, %d %b %Y", "%a, %b %d, %Y", "%a %b %d %Y"),
    *("%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y"),
)
# A quick filter before the patterns are tried. It also keeps out versions such as 1.2.10.
_CANDIDATE = re.compile(
    r"\d\d?[/-]\d\d?[/-]\d\d|\d\d\.\d\d\.\d\d|\d{4}[/.-]\d\d?[/.-]\d|\d\.\d\d?\.\d{4}"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\D{0,8}\d",
    re.I,
)
# Any date, also in a language that no pattern reads.
LOCAL_DATE = re.compile(
    r"(\d{1,2}([/.-])\d{1,2}\2\d\d(\d\d)?|\d{4}([/.-])\d{1,2}\4\d{1,2}"
    r"|\d{1,2}\S{0,2}[ -][^\W\d]{3,9}\.?[ -]\d\d(\d\d)?|[^\W\d]{3,9}\.? \d{1,2}\w{0,2},? \d{4})"
    r"([ T,].{1,24})?"
)
_YEARS = range(1_800, 2_200)
_TRIED = 5  # values that choose which patterns are worth trying on the rest


def may_be_date(text: str) -> bool:
    return len(text) < 60 and bool(_CANDIDATE.search(text)) and read_timestamp(text) is None


def date_formats(texts: Sequence[str]) -> tuple[list[str], set[str]]:
    """Return the patterns that read the most of `texts`, and those that the first one reads.

    With more than one pattern, the values allow more than one reading.
    """
    texts = list(filter(may_be_date, texts))
    readings = {p: _read(texts, p) for p in _PATTERNS if _read(texts[:_TRIED], p)}
    most = max(map(len, readings.values()), default=0)
    best = [pattern for pattern, dates in readings.items() if len(dates) == most]
    # 13/03/24 and 14/03/24 are a day apart, rather than in 2013 and 2014.
    shortest = min((_span(readings[pattern]) for pattern in best), default=None)
    best = [p for p in best if not p.startswith("%y") or _span(readings[p]) == shortest]
    # Codes such as 20-11-43 and 40-47-84 can pass for dates with two-digit years, in part.
    best = [p for p in best if "%y" not in p or 10 * most >= 9 * len(texts)]
    return best, set(readings[best[0]]) if best else set()


def _read(texts: Sequence[str], pattern: str) -> dict[str, datetime]:
    moments = ((text, read_formatted(text, pattern)) for text in texts)
    return {t: m.replace(tzinfo=None) for t, m in moments if m is not None and m.year in _YEARS}


def _span(dates: dict[str, datetime]) -> timedelta:
    return max(dates.values()) - min(dates.values())
