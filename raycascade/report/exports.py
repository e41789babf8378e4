"""Tables as CSV, Markdown and LaTeX."""

import csv
import io
import re

from raycascade.report.tables import Table


def to_csv(table: Table) -> str:
    """Numbers keep all their digits."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([table.columns, *table.rows])
    return text.getvalue()


def to_markdown(table: Table) -> str:
    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    lines = (f"| {' | '.join(row)} |\n" for row in (table.columns, rule, *table.formatted))
    return f"{table.title}\n\n{''.join(lines)}"


def to_latex(table: Table) -> str:
    """A tabular for the booktabs package."""

    def cell(text: str) -> str:
        return re.sub(r"^[-+](?=\d)", r"$\g<0>$", re.sub(r"[_%&#$]", r"\\\g<0>", text))

    header, *rows = (
        " & ".join(map(cell, row)) + r" \\" for row in (table.columns, *table.formatted)
    )
    alignment = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [f"% {table.title}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header]
    return "\n".join([*lines, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


EXPORTS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
