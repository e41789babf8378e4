"""Tables as CSV, Markdown and LaTeX, in which names stay text."""

import csv
import io
import re

from raycascade.records import printable
from raycascade.report.tables import Cell, Table

# An underscore inside a word is no emphasis.
_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<|~$&#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_MARKS = str.maketrans(
    {mark: f"\\{mark}" for mark in "_%&#${}"}
    # At the start of a row, the line break before it would take these for its options.
    | {mark: f"{{{mark}}}" for mark in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def to_csv(table: Table) -> str:
    """Numbers keep all their digits."""

    def cell(value: Cell) -> Cell:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{printable(value)}" if is_formula else printable(value)

    text = io.StringIO()
    rows = (map(cell, row) for row in (table.columns, *table.rows))
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def to_markdown(table: Table) -> str:
    def cell(text: str) -> str:
        return _MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text))

    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    rows = (table.columns, rule, *table.formatted)
    lines = (f"| {' | '.join(map(cell, row))} |\n" for row in rows)
    return f"{cell(table.title)}\n\n{''.join(lines)}"


def to_latex(table: Table) -> str:
    """A tabular for the booktabs package."""

    def cell(text: str) -> str:
        return re.sub(r"^[-+](?=\d)", r"$\g<0>$", printable(text).translate(_LATEX_MARKS))

    header, *rows = (
        " & ".join(map(cell, row)) + r" \\" for row in (table.columns, *table.formatted)
    )
    alignment = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [f"% {printable(table.title)}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    return "\n".join([*lines, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


EXPORTS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
