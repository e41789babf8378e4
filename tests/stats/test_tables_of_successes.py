"""True/False columns, and tables with a column for each arm."""

import re

import numpy as np
import polars as pl
import pytest

from raycascade import RaycascadeError, compare
from tests.support import invoke, refusal

WIDE = pl.DataFrame({"state": range(30)}).with_columns(
    small=pl.col("state") < 12, large=pl.col("state") < 21
)
LONG = WIDE.unpivot(index="state", variable_name="model", value_name="won")
ROLES = {"cluster": "state", "baseline": "small", "draws": 1000}
LONG_ROLES = ROLES | {"arm": "model", "value": "won"}


@pytest.fixture(scope="module")
def expected():
    result = compare(LONG.cast({"won": pl.Int8}), **LONG_ROLES)
    assert result["means"] == pytest.approx({"small": 0.4, "large": 0.7})
    assert result["comparisons"]["large"]["estimate"] == pytest.approx(0.3)
    return result


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("False", "True"),
        ("FALSE", "TRUE"),
        ("false", "true"),
        ("F", "T"),
        ("FALSCH", "WAHR"),
        ("no", "Yes"),
        ('"FALSE"', " TRUE "),
        ("0", "True"),
    ],
)
def test_words_count_as_zero_and_one(expected, tmp_path, no, yes):
    for table, roles in (LONG, LONG_ROLES), (WIDE, ROLES | {"wide": True}):
        (tmp_path / "t.csv").write_text(table.write_csv().replace("false", no).replace("true", yes))
        assert compare(tmp_path / "t.csv", **roles) == expected | {"rows": len(table)}


def test_booleans_in_memory_and_in_parquet(expected, tmp_path):
    LONG.write_parquet(path := tmp_path / "t.parquet")
    frame = LONG.to_pandas()
    kinds = [frame.astype({"won": kind}) for kind in (bool, "boolean", object, "category")]
    arrays = {name: np.array(column.to_list()) for name, column in LONG.to_dict().items()}
    for table in path, LONG, LONG.to_dicts(), arrays, *kinds:
        assert compare(table, **LONG_ROLES) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["True", "", "False", "True"], "row 2 ('')"),
        (["TRUE", "NA", "FALSE", "TRUE"], "row 2 ('NA')"),
        ([True, None, False, True], "row 2 ('')"),
        (["0.3", "no", "0.5", "1"], "row 2 ('no')"),
    ],
)
def test_a_missing_result_is_no_failure(cells, message):
    table = {"state": [1, 1, 2, 2], "model": ["small", "large"] * 2, "won": cells}
    with pytest.raises(RaycascadeError, match=re.escape(message)):
        compare(table, **LONG_ROLES)


def test_saved_row_numbers_are_no_arm(expected, tmp_path):
    frame = WIDE.to_pandas().sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    for name in "t.csv", "t.parquet":
        assert compare(tmp_path / name, **ROLES, wide=True) == expected | {"rows": 30}


def test_the_command_takes_every_other_column_or_the_named_ones(tmp_path):
    WIDE.with_columns(note=pl.lit("ok")).write_csv(path := tmp_path / "t.csv")
    command = "compare", path, "--cluster", "state", "--baseline", "small"
    assert "give --wide" in refusal(*command)
    assert "If it is no arm, name the arms with --arm" in refusal(*command, "--wide")
    said = invoke(*command, "--wide", "--arm", "large").stdout
    assert "large is clearly higher than small: +0.3 [" in said
    assert said == invoke(*command, "--wide", "--pair", "note").stdout


def test_a_gap_in_a_wide_table_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("state,small,large\n1,1,0\n2,1,\n3,0,0")
    with pytest.raises(RaycascadeError, match="'large' is not a finite number in row 3"):
        compare(tmp_path / "t.csv", **ROLES, wide=True)
