"""Finding the table in a file as people save it: its delimiter, its header, its rows and its decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from unsatz_jax.errors import DataError

#: The name of the index of a table that came from a file.
LINE = "line"
MISSING = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", "--", "–", "—", ".", "?")
NUMBER = re.compile(r"[-+−]?(\d+(?:[.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?")
#: What starts like a date: 2024-01-31, 2024-01, 31/1/24, 31 Jan 2024, January 31, 2024 or Jan 2024.
DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}[-/]\d\d?|(\d{1,4}(st|nd|rd|th)?[-/. ]{1,2})?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[-/., ]{1,2}(\d\d?(st|nd|rd|th)?[-/, ]{1,2})?\d{2,4})"
    r"([T, ]{1,2}\d\d?:.*)?",
    re.IGNORECASE,
)

_HEAD = 100  # the lines that decide the delimiter and the header
_SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average|median", re.IGNORECASE)


class Ambiguous(str):
    """A cell whose point or comma could mark either decimals or thousands."""


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)

    @property
    def numbers(self) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in self.cells)


def table_from_text(text: str) -> pd.DataFrame:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:3] not in ("", "```")]
    remarks = next((i for i, (_, line) in enumerate(lines) if not line.startswith("#")), len(lines))
    # Further down, #DIV/0! and labels such as #2 are cells.
    body = [(number, line) for number, line in lines[remarks:] if not re.match(r"#(\s|#|$|[^,;\t|]*$)", line)]
    if remarks and body and NUMBER.match(body[0][1].lstrip()):  # NumPy writes its header as a remark
        body.insert(0, (lines[remarks - 1][0], lines[remarks - 1][1].lstrip("# ")))
    delimiter = max("\t;,| ", key=lambda sign: _fit_of(sign, body[:_HEAD]))
    records = list(_records(body, delimiter))
    return _with_decimal_points(table_from_records(records, aligned=delimiter == " "), delimiter)


def _records(lines: list[tuple[int, str]], delimiter: str) -> Iterator[Record]:
    texts = (f"{line.strip(' ')}\n" for _, line in lines)
    reader, read = csv.reader(texts, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            # A cell may hold line breaks, but not whole rows.
            for _, line in lines[read + 1 : reader.line_num]:
                if line.count(delimiter) >= max(len(cells) - 1, 1) and any(
                    map(NUMBER.fullmatch, line.split(delimiter))
                ):
                    raise csv.Error("a quotation mark opens here and takes in the rows below. Close or remove it.")
            yield Record(lines[read][0], [cell.strip() for cell in cells])
            read = reader.line_num
    except csv.Error as error:
        raise DataError(f"line {lines[read][0]}: {error}") from None


def _fit_of(delimiter: str, head: list[tuple[int, str]]) -> tuple[bool, bool, bool]:
    """Whether the delimiter gives a header as wide as the rows, splits most lines, and is not a mere space."""
    rows = [Record(0, next(csv.reader([line.strip(" ")[:100_000]], delimiter=delimiter, skipinitialspace=True), []))
            for _, line in head]  # fmt: skip
    rows = [Record(0, [cell.strip() for cell in row.cells]) for row in rows]
    widths = Counter(len(row.cells) for row in rows if row.numbers and len(row.cells) > 1)
    has_header = any(len(row.cells) >= width for width, _ in widths.most_common(1) for row in rows if not row.numbers)
    splits = 2 * sum(len(row.cells) > 1 for row in rows) > len(rows)
    return has_header and splits, splits, not splits and delimiter == "\t"


def table_from_records(records: list[Record], *, aligned: bool = False) -> pd.DataFrame:
    """`aligned` says that cells were split at spaces, so that an empty one leaves no trace."""
    records = [record for record in records if any(record.cells)]
    if len(records) < 2:
        raise DataError("there are no rows of data under a header")
    position = _header_position(records[:_HEAD])
    header, body = records[position], records[position + 1 :]
    if all(cell[:1] in ("", "(", "[", "-") for cell in body[0].cells) and not body[0].numbers:
        body = body[1:]  # units
    body, width = [record for record in body if record.cells != header.cells], header.width
    for line, cells in body:
        if aligned and len(cells) != width:
            raise DataError(
                f"line {line} has {len(cells)} cells, and the header {width}. Between spaces, an empty cell or a name "
                "of two words cannot be seen. Write NA for empty cells, or separate cells with commas."
            )
        if any(cells[width:]):
            raise DataError(
                f"line {line}: there are more cells than the header's {width}. "
                "Name every column, and write decimals with a point."
            )
    for line, cells in body[-1:]:
        label = next(filter(None, cells))
        if _SUMMARY.fullmatch(label) and not any(label in record.cells for record in body[:-1]):
            raise DataError(f"line {line} looks like a summary ({label}). Remove it, or if it is data, rename it.")
    return pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in body],
        pd.Index([line for line, _ in body], name=LINE),
        header.cells[:width],
        dtype=object,
    )


def _header_position(head: list[Record]) -> int:
    """The header is among the lines above the data. The others there are titles, settings or units."""

    def is_words(record: Record) -> bool:
        return not record.numbers and not any(cell.lower() in MISSING[1:] for cell in record.cells)

    def is_setting(i: int) -> bool:
        """A line such as `Wavelength,600`, with a header and data still to come."""
        later = head[i + 1 :]
        follows = any(is_words(a) and a.width > 1 and b.numbers > 1 for a, b in pairwise(later))
        return head[i].numbers == 1 and not NUMBER.fullmatch(head[i].cells[0]) and follows

    first = next((i for i, record in enumerate(head) if record.numbers and not is_setting(i)), 1)
    candidates = [i for i in range(first) if not head[i].numbers]
    if not candidates:
        raise DataError(
            f"line {head[0].line} holds numbers. Put a header of column names above it, each with a letter."
        )
    usual = Counter(len(record.cells) for record in head[first:]).most_common(1)[0][0]
    # The first column needs no name, since it may be an index.
    numeric = {j for record in head[first:] for j, cell in enumerate(record.cells) if j and NUMBER.fullmatch(cell)}
    is_text = 2 * sum(bool(NUMBER.fullmatch(c) or DATE.fullmatch(c)) for c in head[first].cells) <= head[first].width

    def merit(i: int) -> tuple[bool, ...]:
        cells = head[i].cells
        return (
            sum(map(bool, cells)) > (usual > 1) and len(cells) >= usual,
            not any(map(DATE.fullmatch, cells)),
            is_words(head[i]) and not any(cell[:1] in ("(", "[") for cell in cells),
            len(cells) == usual,
            any(cell.lower() in ("t", "time", "date", "experiment") for cell in cells),
            all(cell for j, cell in enumerate(cells) if j in numeric),
            head[first].line - head[i].line == first - i,  # no blank line before the data
            # Above numbers, spaces suggest a title. Among text, the lines below the first may well be data.
            is_text or not any(" " in cell for cell in cells),
        )

    return max(candidates, key=merit)


def _with_decimal_points(frame: pd.DataFrame, delimiter: str) -> pd.DataFrame:
    """Turn decimal commas into points, column by column, and mark the cells that could mean thousands."""
    columns = [frame.iloc[:, i] for i in range(frame.shape[1])]
    if delimiter != ";" and not any("," in "".join(column) for column in columns):
        return frame

    def marked(column: pd.Series[str], sign: str) -> pd.Series[bool]:
        return column.str.fullmatch(rf"[-+−]?\d*[{sign}]\d+(?:[eE][-+−]?\d+)?")

    def is_decimal(column: pd.Series[str], sign: str) -> bool:
        """Whether a column of numbers has the sign where it cannot mark thousands."""
        is_numeric = (column.str.fullmatch(NUMBER.pattern) | column.str.lower().isin(MISSING)).all()
        grouped = column.str.fullmatch(rf"[-+−]?[1-9]\d{{0,2}}[{sign}]\d{{3}}")
        return bool(is_numeric and (marked(column, sign) & ~grouped).any())

    commas, points = (any(is_decimal(column, sign) for column in columns) for sign in ",.")
    for i, column in enumerate(columns):
        has_comma, has_point = marked(column, ","), marked(column, ".")
        if has_comma.any() and not has_point.any():
            if is_decimal(column, ",") or (not points and (commas or delimiter == ";")):
                frame.iloc[:, i] = column.where(~has_comma, column.str.replace(",", "."))
        elif has_point.any() and not is_decimal(column, "."):
            beside_whole_numbers = delimiter == ";" and not points and column.str.fullmatch(r"\d{1,3}").any()
            if commas or beside_whole_numbers:
                frame.iloc[:, i] = pd.Series(
                    [Ambiguous(c) if "." in c[1:] else c for c in column], column.index, object
                )
    return frame
