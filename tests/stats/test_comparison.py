import json
import re
import subprocess
import sys
from itertools import product

import numpy as np
import polars as pl
import pytest

from raycascade import RaycascadeError, compare
from tests.support import invoke, refusal

ROLES = {"cluster": "state", "arm": "model", "value": "loss", "baseline": "base", "draws": 1000}
OPTIONS = [part for name, value in ROLES.items() for part in (f"--{name}", str(value))]


@pytest.fixture(scope="module")
def table():
    rows = product(range(12), ["base", "new", "old"], ["x", "y"], [1, 2])
    frame = pl.DataFrame(list(rows), ["state", "model", "task", "seed"], orient="row")
    loss = np.random.default_rng(0).normal(size=len(frame)) + frame["state"].to_numpy()
    return frame.with_columns(loss=loss.round(4), bank=(pl.col("state") < 3).cast(pl.Int8))


def refused(data, message, **changes):
    with pytest.raises(RaycascadeError, match=re.escape(message)):
        compare(data, **ROLES | changes)


def test_clusters_count_equally_however_many_rows_they_have():
    table = {
        "state": ["a"] * 6 + ["b"] * 2,
        "model": ["base", "new"] * 4,
        "loss": [0, 1, 0, 2, 0, 3, 10, 20.0],
    }
    result = compare(table, **ROLES)
    assert result["comparisons"]["new"]["estimate"] == 6
    assert result["means"] == {"base": 5, "new": 11}


def test_the_upper_bound_is_adjusted_for_the_number_of_comparisons(table):
    both = compare(table, **ROLES)["comparisons"]["new"]
    alone = compare(table.filter(pl.col("model") != "old"), **ROLES)["comparisons"]["new"]
    assert (alone["low"], alone["high"]) == (both["low"], both["high"])
    assert alone["upper"] < both["upper"] == pytest.approx(both["high"])


def test_strata_and_replicates(table):
    result = compare(table, **ROLES, pair="task", stratum="bank", replicate="seed")
    wide = table.pivot("model", index=["state", "task", "seed", "bank"], values="loss")
    effects = wide.group_by("seed", "bank").agg(effect=(pl.col("new") - pl.col("base")).mean())
    by_seed = effects.group_by("seed").mean().sort("seed")["effect"]
    new = result["comparisons"]["new"]
    assert new["estimate"] == pytest.approx(by_seed.mean())
    assert new["replicates"]["estimates"] == pytest.approx({"1": by_seed[0], "2": by_seed[1]})
    assert new["replicates"]["deviation"] == pytest.approx(by_seed.std())
    crossed = new["replicates"]["crossed"]
    assert crossed["high"] - crossed["low"] > new["high"] - new["low"]


def test_labels_that_restart_in_each_stratum_must_be_declared(table):
    restarted = table.with_columns(state=pl.col("state") - 3 * (1 - pl.col("bank")))
    refused(restarted, "state '0' is in several strata", stratum="bank")
    declared = compare(restarted, **ROLES | {"cluster": ["bank", "state"]}, stratum="bank")
    assert declared == compare(table, **ROLES, stratum="bank")


def semicolons(text):
    return text.replace(",", ";")


SAVED_FORMS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": semicolons,
    "decimal commas": lambda text: semicolons(text).replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "title": lambda text: "Results, final\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,,,\n\n", 3),
    "trailing commas": lambda text: text.replace("\n", ",,\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "capital header": lambda text: text.replace("state,model", "State,MODEL"),
    "index column": lambda text: re.sub(r"(?m)^(?=\d)", "0,", "," + text),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(table, tmp_path, form):
    text = table.sample(fraction=1, shuffle=True, seed=0).write_csv()
    (tmp_path / "t.csv").write_bytes(SAVED_FORMS[form](text).encode())
    assert compare(tmp_path / "t.csv", **ROLES) == compare(table, **ROLES)


def test_parquet_and_pandas_give_the_same_result(table, tmp_path):
    table.write_parquet(tmp_path / "t[1].parquet")
    assert compare(tmp_path / "t[1].parquet", **ROLES) == compare(table, **ROLES)
    assert compare(table.to_pandas(), **ROLES) == compare(table, **ROLES)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,base,1\n1,new,NaN\n2,base,\n2,new,n/a", "rows 3 ('NaN'), 4 (''), 5 ('n/a')"),
        ("1,base,1\n\n1,new,inf", "not a finite number in row 4"),
        ("1,base,1\n,new,1", "'state' has no label in row 3"),
        ("1,base,1\n \nNaN,new,1", "'state' has no label in row 4"),
        ("1,base,1\n1,new", "Row 3 has 2 cells"),
        ("1,base,1\n1,new,1", "one cluster (rows 2, 3)"),
        (
            "1,base,1\n1,new,1\n2,base,1",
            "state '2' has 1 for model 'base' but 0 for model 'new' (row 4)",
        ),
        ("1,base,1\n1,new,1\n1,new,1\n2,base,1\n2,new,1", "has 2 for model 'new' but 1 for"),
        ("1,base,0,5\n1,new,1", "Row 2 has 4 cells, but there are 3 columns"),
        ('1,base,"1,234"\n1,new,1', "could mark decimals or thousands: row 2"),
        ('1,base,"1,5"\n1,new,1.5', "could mark decimals or thousands"),
        ("4.61169E+18,base,1\n4.61169E+18,new,1", "rounded like numbers"),
        ("1,Base,1\n1,new,1", "has no 'base'. It has: new, Base"),
        ("1,base,1\n2,base,1", "nothing to compare"),
        ("", "no rows"),
    ],
)
def test_bad_rows_are_named(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text(f"state,model,loss\n{rows}\n")
    refused(tmp_path / "t.csv", message)


def test_equal_counts_do_not_pass_for_equal_pairs(table):
    swapped = table.with_row_index().with_columns(
        task=pl.when(pl.col("index") == 4).then(pl.lit("y")).otherwise("task")
    )
    assert compare(swapped, **ROLES) == compare(table, **ROLES)
    refused(swapped, "state '0', task 'x' has 2 for model 'old' but 1 for model 'new'", pair="task")
    missing = table.filter((pl.col("model") != "new") | (pl.col("seed") == 1))
    refused(missing, "but 0 for model 'new', seed '2'", replicate="seed")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"value": "los"}, "no column 'los'. Did you mean 'loss'?"),
        ({"level": 95}, "between 0 and 1"),
        ({"draws": 10}, "draws must lie between 80 and"),
        ({"draws": 10**10}, "draws must lie between"),
        ({"pair": "model"}, "'model' is given two roles"),
    ],
)
def test_bad_settings(table, changes, message):
    refused(table, message, **changes)


def test_rows_that_would_be_lost_or_shifted_are_refused(tmp_path):
    (path := tmp_path / "t.csv").write_text("1,base,1\nstate,model,loss\n1,new,2")
    refused(path, "Row 1 looks like data")
    path.write_text("state,model,loss,\n1,base,1,\n1,new,2,5")
    refused(path, "beyond the named columns in row 3")


def test_data_frames_that_would_be_misread(table):
    refused(table.with_columns(state=pl.col("state") + 2.0**61), "rounded like numbers")
    refused({"state": [1, 2], "model": ["base"]}, "cannot be read as a data frame")
    rows = table.with_columns(loss=0).to_dicts()
    rows[-5]["loss"] = 0.48
    assert compare(rows, **ROLES)["comparisons"]["new"]["estimate"] == pytest.approx(0.01)


def test_only_pair_takes_several_words(table, tmp_path):
    table.write_csv(path := tmp_path / "t.csv")
    stray = refusal("compare", path, "--cluster", "bank", "seed", *OPTIONS[2:], "--pair", "task")
    assert "unexpected extra argument (seed)" in stray
    assert invoke("compare", *OPTIONS, "--pair", "task", "seed", path).exit_code == 0


def test_other_encodings_are_refused(table, tmp_path):
    (tmp_path / "t.csv").write_text(table.write_csv(), encoding="utf-16")
    refused(tmp_path / "t.csv", "not UTF-8")


def test_the_command_gives_the_function_s_result_without_ray(table, tmp_path):
    table.write_csv(path := tmp_path / "t.csv")
    command = [sys.executable, "-X", "importtime", "-m", "raycascade", "compare", path, *OPTIONS]
    done = subprocess.run(
        [*command, "--pair", "task", "seed", "--json"], capture_output=True, text=True
    )
    assert json.loads(done.stdout) == compare(table, **ROLES, pair=["task", "seed"])
    assert not re.search(r"\| +(ray|torch)$", done.stderr, re.MULTILINE)


def test_arm_names_stay_text_in_the_terminal(table, tmp_path):
    table.with_columns(pl.col("model").replace("new", "[red]:smile:[/]")).write_csv(
        tmp_path / "t.csv"
    )
    assert "[red]:smile:[/]" in invoke("compare", tmp_path / "t.csv", *OPTIONS).stdout


def test_a_wide_table_s_rows_are_its_clusters_and_another_column_changes_no_rate():
    table = {"old": [1] * 10, "new": [1] * 10}
    alone, beside = (
        compare(each, wide=True, baseline="old", draws=1000)
        for each in (table, table | {"steps": range(10)})
    )
    assert alone["clusters"] == 10
    assert alone["arms"]["new"]["low"] == pytest.approx(0.025**0.1, rel=1e-4)
    assert all(beside["arms"][name] == alone["arms"][name] for name in table)
