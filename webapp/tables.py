"""A table of numbers, as people paste it or as a spreadsheet saves it."""

import csv
import re
from dataclasses import dataclass

import numpy as np

from refimpl.core import Array, InputError

from .limits import MOST_AXES

_WORDS = {"true": "1", "false": "0", "∞": "inf", "+∞": "inf", "-∞": "-inf"}
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{point}\d*)?"  # 1,234.5 or 1.234,5
# Empty cells, a rule under a header, Excel's "sep=", a fence, and a comment, but not #DIV/0!.
_NO_ROW = re.compile(r'[\s,;|"]*|(?=.*[-=]{3})[\s|:+=-]*|\s*(sep=|```|#(?![A-Z][A-Z/0]+\b)).*')
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Numbers:
    """What was read, and each thing that was done to it on the way."""

    array: Array
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]


def read_table(text: str) -> Numbers:
    """Rows of numbers, or nested brackets as Python and NumPy print them."""
    text = text.lstrip("\ufeff").replace("−", "-")
    if re.match(r"\s*([\w.]+\()?\[[\s\[]*([-+.\d\]]|nan|inf|true|false)", text, re.I):
        return Numbers(read_nested(text[text.index("[") : text.rfind("]") + 1]))
    rows, delimiter = _split(text)
    rows, notes = _strip_labels(rows)
    # One column of 1,5 and 2,25 looks just like two columns of whole numbers.
    paired = (
        delimiter == ","
        and ", " not in text
        and all(re.fullmatch(r"[-+]?\d+(,\d+)?", ",".join(row.cells)) for row in rows)
    )
    advice = "If the commas are decimal points, end each line with a semicolon." * paired
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise InputError(
                f"line {row.line} has {len(row.cells)} cells, but line {rows[0].line} has "
                f"{len(rows[0].cells)}. Every row needs the same number. {advice}".rstrip()
            )
    point = _decimal_point(rows)
    values = [[_cell(row, column, point) for column in range(len(row.cells))] for row in rows]
    if paired and len(values[0]) == 2:
        notes.append(f"It was read as two columns. {advice}")
    if point == ",":
        notes.append("Commas were read as decimal points.")
    if len(values) > 1 and rows[0].cells[2:] and rows[0].cells == _counting(len(values[0])):
        notes.append("The first row counts 0, 1, 2, and was read as numbers, not as a header.")
    return Numbers(np.array(values), tuple(notes))


def read_nested(text: str) -> Array:
    """[[1, 2], [3, nan]], with or without the commas."""
    stack: list[list[object]] = [[]]
    for token in re.findall(r"[\[\]]|[^\s,\[\]]+", text):
        if token == "[":
            stack.append([])
            if len(stack) > MOST_AXES + 1:
                raise InputError(f"the brackets are more than {MOST_AXES} deep.")
        elif token == "]" and len(stack) > 1:
            inner = stack.pop()
            stack[-1].append(inner)
        else:
            stack[-1].append(read_number(token))
    if len(stack) != 1 or len(stack[0]) != 1:
        raise InputError("the brackets do not pair up. One pair must enclose all the numbers.")
    try:
        return np.array(stack[0][0], dtype=float)
    except ValueError:
        raise InputError("the rows in the brackets are not all of one length.") from None


def read_number(text: str) -> float:
    """One number as typed, where a comma may be the decimal point."""
    text = text.strip().replace("−", "-")
    if "," in text and _EITHER_WAY.fullmatch(text):
        raise InputError(_ambiguous(text))
    value = _number(text, _point_of(text) or ".")
    if value is None:
        raise InputError(f"{text[:30]!r} is not a number.")
    return value


def _split(text: str) -> tuple[list[_Row], str]:
    """The rows that hold anything, cut at the delimiter of the lines that have no words."""
    lines = {
        number: line
        for number, line in enumerate(text.splitlines(), start=1)
        if not _NO_ROW.fullmatch(line)
    }
    numeric = [line for line in lines.values() if not re.search(r"[^\W\d]{2}", line)]
    sample = re.sub(r'"[^"]*"', "", "\n".join(numeric or lines.values()))
    delimiter = next((mark for mark in "\t;|," if mark in sample), " ")
    rows = []
    for number, line in lines.items():
        try:
            if delimiter == " ":
                line = " ".join(line.split())
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"line {number} cannot be read as a row: {error}.") from None
        rows.append(_Row(number, [cell.strip() for cell in cells]))
    return rows, delimiter


def _strip_labels(rows: list[_Row]) -> tuple[list[_Row], list[str]]:
    """Without titles, a header row, a column of labels and empty columns."""
    start = next((i for i, row in enumerate(rows) if _holds_data(row, rows[-1])), None)
    if start is None:
        raise InputError("it holds no numbers.")
    header, rows = rows[:start], rows[start:]
    notes = [f"Line {row.line} was skipped as a header." for row in header[:1]]
    if len(header) > 1:
        notes = [f"Lines {header[0].line} to {header[-1].line} were skipped as a header."]

    width = max(len(row.cells) for row in rows)
    used = [c for c in range(width) if any(row.cells[c : c + 1] not in ([], [""]) for row in rows)]
    if header and any(name and c not in used for c, name in enumerate(header[-1].cells[:width])):
        notes.append("A column with a name but no numbers was skipped.")
    firsts = [row.cells[used[0]] if used[0] < len(row.cells) else "" for row in rows]
    # A data frame's index has no name above it.
    unnamed = used[0] == 0 and header and header[-1].cells[0] == "" and any(header[-1].cells)
    if len(used) > 1 and (unnamed or (len(rows) > 1 and all(map(_is_label, firsts)))):
        used = used[1:]
        notes.append("The first column was skipped as labels.")
    kept = [_Row(row.line, [row.cells[c] for c in used if c < len(row.cells)]) for row in rows]
    return kept, notes


def _holds_data(row: _Row, last: _Row) -> bool:
    if _is_label(row.cells[0]) and len(row.cells) != len(last.cells):
        return False  # a title, such as Table 1
    if row.cells[0] == "" and row.cells[1:] == _counting(len(row.cells) - 1):
        return False  # the header of a data frame whose columns have no names
    # A lone mistyped number, such as 1.2.3, is an error to report and no title.
    return any(cell and not _is_label(cell) for cell in row.cells)


def _is_label(cell: str) -> bool:
    return bool(re.search(r"[^\W\d]", cell)) and _number(cell, _point_of(cell) or ".") is None


def _counting(count: int) -> list[str]:
    return [str(i) for i in range(count)]


def _decimal_point(rows: list[_Row]) -> str:
    """A point or a comma, from the cells that can be read only one way."""
    cells = [(row.line, cell) for row in rows for cell in row.cells]
    sure = {point: (line, cell) for line, cell in cells if (point := _point_of(cell))}
    if len(sure) == 2:
        (line, cell), (other_line, other) = sure["."], sure[","]
        raise InputError(
            f"line {line} has {cell[:30]!r} and line {other_line} has {other[:30]!r}. "
            "Use one kind of decimal point throughout."
        )
    for line, cell in cells:
        if not sure and "," in cell and _EITHER_WAY.fullmatch(cell):
            raise InputError(f"line {line}: {_ambiguous(cell)}")
    return next(iter(sure), ".")


def _point_of(cell: str) -> str:
    """The decimal point that a cell must be using, or "" if it does not tell."""
    marks = re.findall("[.,]", cell)
    if not marks or _EITHER_WAY.fullmatch(cell):
        return ""
    point: str = marks[-1] if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","]
    return point if _number(cell, point) is not None else ""


def _ambiguous(cell: str) -> str:
    readings = " or ".join(cell.replace(",", mark) for mark in (".", ""))
    return f"{cell!r} may mean {readings}. Write one of those."


def _cell(row: _Row, column: int, point: str) -> float:
    text = row.cells[column]
    value = _number(text, point)
    if value is None:
        found = f"{text[:30]!r} is not a number" if text else "the cell is empty. Write 0 or NaN"
        raise InputError(f"line {row.line}, column {column + 1}: {found}.")
    return value


def _number(text: str, point: str) -> float | None:
    mark = ",."[point == ","]
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", text) if mark not in text else text  # 4 000
    if re.fullmatch(_GROUPED.format(mark=mark, point=point), text):
        text = text.replace(mark, "")
    try:
        return float(_WORDS.get(text.casefold(), text).replace(point, "."))
    except ValueError:
        return None
