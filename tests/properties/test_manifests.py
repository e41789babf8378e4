import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycascade.banks.bank import Bank
from raycascade.records import arrays_digest
from tests.edits import replace_shard, resign
from tests.properties.mutations import changes, or_refused, replaced, seeded, spliced
from tests.support import build_without_ray, physics_spec, read


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifests") / "intact"
    return build_without_ray(folder, physics_spec(states=5, shard_size=3)).folder


def copy_of(intact):
    return shutil.copytree(intact, intact.with_name("copy"), dirs_exist_ok=True)


def content(folder):
    bank = Bank(folder)
    return bank.manifest.seeds().tolist(), arrays_digest(bank.read())


def verified_content(folder):
    Bank(folder).require_intact()
    return content(folder)


@seeded
@given(data=st.data())
def test_changed_bytes_give_the_same_manifest_or_a_refusal(intact, data):
    path = (folder := copy_of(intact)) / "manifest.json"
    path.write_bytes(data.draw(spliced(path.read_bytes())))
    assert or_refused(lambda: Bank(folder).manifest) in (None, Bank(intact).manifest)


@seeded
@given(data=st.data(), signed=st.booleans())
def test_a_changed_value_gives_the_same_rows_or_a_refusal(intact, data, signed):
    body = read(path := (folder := copy_of(intact)) / "manifest.json")
    body = replaced(body, *data.draw(changes(body)))
    if signed:
        resign(path, body)
    else:
        path.write_text(json.dumps(body))
    assert or_refused(content, folder) in (None, content(intact))


@seeded
@given(data=st.data())
def test_a_changed_shard_with_a_new_hash_does_not_verify(intact, data):
    stored = (intact / "shards/000000.parquet").read_bytes()
    replace_shard(folder := copy_of(intact), data.draw(spliced(stored)))
    assert or_refused(verified_content, folder) in (None, content(intact))
