import re

import polars as pl
import pytest

from raycascade import RaycascadeError
from raycascade.stats import tables
from tests.edits import inflate

HEADER = "state,loss,note\n"


def read(path, text=None):
    if text is not None:
        path.write_text(text, encoding="utf-8")
    return tables.read_table(path, ["state"], "loss")


def test_labels_that_look_the_same_are_one_cluster(tmp_path):
    text = f"{HEADER}caf\u00e9 1,1,\ncafe\u0301 1,2,\ncaf\u00e9\u00a01,3,"
    assert read(tmp_path / "t.csv", text)["state"].to_list() == ["caf\u00e9 1"] * 3


def test_a_quoted_note_may_span_lines(tmp_path):
    assert read(tmp_path / "t.csv", f'{HEADER}a,1,"x\nb,2,y"\nc,3,')["loss"].to_list() == [1, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{HEADER}a,1,\nb,2,"oops\nc,3,\n', "quote in row 3 is not closed"),
        (f'{HEADER}a,1,"oops\nb,2,"again\nc,3,', "quote in row 2 is not closed"),
        (f"{HEADER}\x1b[2Ja,1,", r"invisible characters in row 2 ('\x1b[2Ja')"),
        (f"{HEADER}a\u200b,1,", "invisible characters in row 2"),
        ("\x1b[2J,b\n", r"It has: \x1b[2J, b"),
        ("state,loss" + "," * 10_000, "limit of 10,000 columns"),
        ("\n", "is empty"),
    ],
    ids=lambda text: text[:30],
)
def test_the_cause_is_named(tmp_path, text, message):
    with pytest.raises(RaycascadeError, match=re.escape(message)):
        read(tmp_path / "t.csv", text)


def test_absurd_sizes_are_refused(tmp_path, monkeypatch):
    inflate(tmp_path / "t.csv")
    with pytest.raises(RaycascadeError, match="limit of 2 GB"):
        read(tmp_path / "t.csv")
    monkeypatch.setattr(tables, "MAX_PARQUET_ROWS", 5)
    pl.DataFrame({"state": range(6), "loss": 1}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(RaycascadeError, match="limit of 5 rows"):
        read(tmp_path / "t.parquet")
