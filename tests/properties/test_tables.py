import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycascade.stats.cells import ROW
from raycascade.stats.tables import read_table
from tests.properties.mutations import or_refused, seeded, spliced

COLUMNS = ["state", "loss", "note"]
ROWS = [(f"s{number}", number + 0.25, "fine") for number in range(8)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(data):
        path.write_bytes(data)
        return or_refused(lambda: read_table(path, ["state"], "loss").drop(ROW).rows())

    return read


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([COLUMNS, *rows])
    return text.getvalue()


@seeded
@given(
    rows=st.lists(
        st.tuples(
            st.text("a1é,;|\"'=", min_size=1, max_size=5),
            st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([1.234, 12.5]),
            st.text('x,;\t|"\n ', max_size=5),
        ),
        min_size=1,
        max_size=6,
    ),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from(["", "\ufeff", "My results\n\n"]),
    mark=st.sampled_from(".,"),
)
def test_any_saved_form_gives_its_rows(read, rows, delimiter, quoting, ending, above, mark):
    cells = [(state, repr(loss).replace(".", mark), note) for state, loss, note in rows]
    text = saved(cells, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    found, expected = read((above + text).encode()), [row[:2] for row in rows]
    may_group_thousands = mark == "," or delimiter == ";"
    assert found == expected or (found is None and may_group_thousands)


@seeded
@given(changed=spliced(saved(ROWS, lineterminator="\n").encode()))
def test_damage_loses_no_row_that_it_did_not_touch(read, changed):
    if (found := read(changed)) is not None:
        lines = changed.split(b"\n")
        whole = {row[:2] for row in ROWS if ",".join(map(str, row)).encode() in lines}
        assert whole <= set(found)
