import csv
import io

import pytest

from raycascade.report.evaluation_page import _regret_and_latency
from raycascade.report.exports import to_csv, to_latex, to_markdown
from raycascade.report.tables import TEXT, Table

TABLE = Table("Title", {"policy": "s", "95% low": "+.2f"}, [("task_only", -0.126), ("x", None)])


def table(name):
    return Table(f"On {name}", {"name": TEXT, "effect": "+.1f"}, [(name, -0.5)])


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1"])
def test_a_spreadsheet_gets_text_and_numbers(name):
    assert list(csv.reader(io.StringIO(to_csv(table(name)))))[1] == [f"'{name}", "-0.5"]


def test_markdown_has_no_markup_from_names():
    title, _, _, _, row = to_markdown(table("a|b\n<i> *c* _d_ e_f [g](h) $x$")).splitlines()
    escaped = r"a\|b\\n\<i> \*c\* \_d\_ e_f \[g\](h) \$x\$"
    assert (title, row) == (f"On {escaped}", f"| {escaped} | -0.5 |")


def test_latex_has_no_commands_from_names():
    lines = to_latex(table("[a]\n\\input{b}~^<")).splitlines()
    assert lines[1].startswith(r"\begin{tabular}")
    assert lines[5] == (
        r"{[}a]\textbackslash{}n\textbackslash{}input\{b\}"
        r"\textasciitilde{}\textasciicircum{}\textless{} & $-$0.5 \\"
    )


def test_a_chart_does_not_read_a_name_as_mathematics():
    models = {r"$\nonsense$": {"regret": 1, "intervals": {"regret": [0, 2]}}}
    chart = _regret_and_latency({"models": models, "true_futures": {}, "baselines": {}})
    assert r"$\nonsense$" in chart


def test_markdown_and_latex():
    assert to_markdown(TABLE).splitlines()[2:] == [
        "| policy | 95% low |",
        "| --- | ---: |",
        "| task_only | -0.13 |",
        "| x |  |",
    ]
    assert {r"policy & 95\% low \\", r"task\_only & $-$0.13 \\"} < set(to_latex(TABLE).splitlines())
