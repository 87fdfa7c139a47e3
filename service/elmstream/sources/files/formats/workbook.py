"""A sheet of an Excel or OpenDocument workbook, read as the CSV of its cells' values."""

import io
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time, timedelta
from functools import cached_property
from itertools import accumulate
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from elmstream.errors import InvalidInput, Unreadable
from elmstream.sources.files.formats.blocks import FileBlock, csv_blocks
from elmstream.sources.files.formats.columns import csv_cell
from elmstream.sources.files.formats.text import CsvSource
from elmstream.tables.roles import find
from elmstream.tables.table import no_rows
from elmstream.tables.values.wording import listing, quote

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


class WorkbookSource(CsvSource):
    unit = "row"
    needs_plain_file = True

    def _blocks(self, rows: int, keep_empty: bool) -> Iterator[FileBlock]:
        data, first_lines = self._csv
        decimal = self.options.decimal or "point"
        options = replace(self.options, encoding="utf-8", delimiter="comma", decimal=decimal)
        for block in csv_blocks(io.BytesIO(data), rows, options, keep_empty):
            yield replace(block, lines=[bisect_right(first_lines, line) for line in block.lines])

    @cached_property
    def _csv(self) -> tuple[bytes, list[int]]:
        """The sheet as CSV, and the line on which each of its rows starts."""
        try:
            with CalamineWorkbook.from_filelike(self._file) as book:
                cells = _cells(self._choose_sheet(book))
        except CalamineError as error:
            raise Unreadable(
                "bad_workbook",
                f"can't read this as a workbook ({error}). If it is an archive, unpack it. "
                "Otherwise save it as CSV, or as a workbook with no password.",
            ) from None
        mark = "," if self.options.decimal == "comma" else "."
        lines = [",".join(_text(cell, mark) for cell in row).encode() + b"\n" for row in cells]
        heights = (len(line.splitlines()) for line in lines)
        return b"".join(lines), list(accumulate(heights, initial=1))

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if (wanted := self.options.sheet) is not None:
            names = [sheet.name for sheet in sheets]
            if (place := find(wanted, [name.strip() for name in names])) is None:
                detail = f"there is no sheet {quote(wanted)}. The sheets are {listing(names)}."
                raise InvalidInput("unknown_sheet", detail)
            return book.get_sheet_by_name(names[place])
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        filled = [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]
        tables = [sheet for sheet in filled if min(sheet.height, sheet.width) > 1] or filled
        if not tables:
            raise no_rows("No visible sheet has any cells.")
        if len(tables) > 1:
            names = [sheet.name for sheet in tables]
            detail = f"several sheets hold a table: {listing(names)}. Choose one with --sheet NAME."
            raise InvalidInput("ambiguous_sheet", detail)
        if others := [sheet.name for sheet in filled if sheet is not tables[0]]:
            self.options.warn(
                f"Only the sheet {quote(tables[0].name)} is read, and not {listing(others)}. "
                "To choose, use --sheet NAME."
            )
        return tables[0]


def _cells(sheet: CalamineSheet) -> list[list[Any]]:
    """The rows from the sheet's first, so that they keep their numbers, less any left margin."""
    cells = sheet.to_python(skip_empty_area=False)
    # A cell that is merged over several rows belongs to each, but is stored only in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    margin = sheet.start[1] if sheet.start else 0
    return [row[margin:] for row in cells] if margin else cells


def _text(cell: Any, mark: str) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        cell = repr(cell).removesuffix(".0").replace(".", mark)
    text = str(cell)
    return csv_cell(text) if _NEEDS_QUOTES.search(text) else text
