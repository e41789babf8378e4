import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycascade.studies.files import load_study, study_path
from tests.properties.mutations import REMOVED, at, changes, or_refused, replaced, seeded, spliced

presets = pytest.mark.parametrize("preset", ["pusht-dry", "bullet-dry", "occlusion-dry"])


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("studies") / "study.toml"

    def load(data):
        path.write_bytes(data)
        return or_refused(load_study, str(path))

    return load


def inline(value):
    if isinstance(value, dict):
        return f"{{{', '.join(assignments(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    return json.dumps(value).replace("NaN", "nan")


def assignments(table):
    return [f'"{key}" = {inline(value)}' for key, value in table.items() if value is not None]


def every_setting(study):
    """As JSON values, with the defaults that a record does not store."""
    return json.loads(json.dumps(study, default=dict))


@presets
@seeded
@given(data=st.data())
@pytest.mark.slow
def test_a_changed_value_is_taken_as_written_or_refused(load, preset, data):
    settings = tomllib.loads("\n".join(assignments(every_setting(load_study(preset)))))
    assert load("\n".join(assignments(settings)).encode()) == load_study(preset)
    place, value = data.draw(changes(settings))
    study = load("\n".join(assignments(replaced(settings, place, value))).encode())
    is_short_form = place[0] == "world" and isinstance(value, str)
    if study and not (value is REMOVED or isinstance(value, dict) or is_short_form):
        taken = at(every_setting(study), place)
        assert taken == value
        # pydantic lets `true` pass for the literal 1.
        assert isinstance(taken, bool) == isinstance(value, bool) or place[-1] == "version"


@presets
@seeded
@given(data=st.data())
def test_changed_bytes_are_refused_or_mean_what_they_say(load, preset, data):
    changed = data.draw(spliced(study_path(preset).read_bytes()))
    if study := load(changed):
        settings = tomllib.loads(changed.decode("utf-8-sig").replace("\r", "\n"))
        assert load("\n".join(assignments(settings)).encode()) == study
