"""CSV tables, as spreadsheets save and open them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from numbers import Number
from typing import Any

from volseg.errors import InputError
from volseg.io.atomic import PathLike
from volseg.io.text import read_text, write_text

_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 100
_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


class Row(dict[str, str]):
    """Trimmed cells by lower-case column name. `place` names the file and line, for messages.

    `grouping` is the mark that in this file may separate thousands.
    """

    def __init__(self, cells: Iterable[tuple[str, str]], place: str, grouping: str = ",") -> None:
        super().__init__(cells)
        self.place = place
        self._grouping = grouping

    def number(self, column: str) -> float:
        """The cell as a finite number, with a decimal point or comma."""
        text = self[column].replace("\N{MINUS SIGN}", "-")
        if (grouped := re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,])\d{3}", text)) and grouped[1] == self._grouping:
            mark = "comma" if self._grouping == "," else "point"
            raise InputError(
                f'{self.place}: in {column}, the {mark} of "{text}" may mark decimals or thousands. '
                "Use decimal points throughout, and no thousands separator."
            )
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f'{self.place}: {column} is "{text[:40]}". Write a plain number, such as 12.5.')
        return value


def split_lines(text: str, separator: str, name: object) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(trimmed := [cell.replace("\0", "").strip() for cell in cells]):
                yield reader.line_num, trimmed
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}. Check its quotation marks.") from error


def _column_name(heading: str) -> str:
    """Lower-case words joined by "_", so that "X (mm)" is x_mm."""
    return "_".join(re.findall(r"[^\W_]+", heading.casefold()))


def _find_header(
    text: str, headers: Sequence[Sequence[str]], units: Sequence[str], name: object
) -> tuple[str, int, list[str]]:
    for separator in _SEPARATORS:
        for line, cells in islice(split_lines(text, separator, name), _MAX_LINES_ABOVE_HEADER):
            columns = [_column_name(cell) for cell in cells]
            bare = {stem for stem, _, unit in (column.rpartition("_") for column in columns) if unit in units}
            if any(set(header) <= {*columns, *bare} for header in headers):
                return separator, line, columns
    wanted = "; or ".join(", ".join(header) for header in headers[:3])
    raise InputError(f"{name} has no header row with the columns {wanted}. Add one above the data.")


def read_table(path: PathLike, *headers: Sequence[str], units: Sequence[str] = ()) -> list[Row]:
    """The rows below the first line that holds all the columns of one of `headers`.

    Column names are lower case, with "_" between words, and may end in one of `units`. Commas, semicolons,
    tabs or bars separate the cells.
    """
    text = read_text(path)
    separator, header_line, columns = _find_header(text, headers, units, path)
    named = [column for column in columns if column]
    if len(set(named)) < len(named):
        raise InputError(f"{path}, line {header_line}: two columns have one name. Rename or remove one.")
    has_decimal_commas = re.search(r"(?m)(?:^|[;\t|])[ \"]*[-+]?\d+,\d+[ \"]*(?:$|[;\t|])", text)
    grouping = "," if separator == "," else "." if has_decimal_commas else ""
    rows = []
    for line, cells in split_lines(text, separator, path):
        if line <= header_line or cells[0].startswith("# ") or list(map(_column_name, cells)) == columns:
            continue
        if any("\n" in cell for cell in cells) and text.count('"') % 2:
            raise InputError(
                f"{path}: a quotation mark before line {line} is never closed. Close or remove it."
            )
        if any(cells[len(columns) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. "
                f"Put quotation marks around any cell that holds {separator!r}."
            )
        pairs = zip(columns, cells + [""] * len(columns), strict=False)
        rows.append(Row((pair for pair in pairs if pair[0]), f"{path}, line {line}", grouping))
    return rows


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if value is None or isinstance(value, Number):
        return value
    text = str(value)
    return f"'{text}" if _FORMULA_START.match(text) else text


def write_table(path: PathLike, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a CSV file with every column of `rows`. No cell can become a formula."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    # Text is always quoted, so that a spreadsheet that splits on semicolons starts no new cell inside it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    # Excel reads UTF-8 only after a byte order mark, which plain ASCII can do without.
    write_text(path, ("" if text.getvalue().isascii() else "\ufeff") + text.getvalue())
