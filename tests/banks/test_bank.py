import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raycascade.banks import production
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import Manifest
from raycascade.banks.shards import RowSums, bank_digests, from_parquet
from raycascade.banks.writer import open_writer
from raycascade.devices.tiles import TiledFrames
from raycascade.errors import RaycascadeError
from raycascade.records import digest
from raycascade.worlds.pusht.world import PushT
from tests.support import build_without_ray, flip_a_bit, make_shard, physics_spec, read


@pytest.fixture
def bank(tmp_path):
    return build_without_ray(tmp_path / "bank", physics_spec())


def test_polars_reads_the_shards_directly(bank):
    frame = pl.read_parquet(bank.folder / "shards" / "*.parquet")
    assert frame.schema == {
        "seed": pl.Int64,
        "state": pl.Array(pl.Float64, 5),
        "actions": pl.Array(pl.Float64, (5, 1, 2)),
        "outcomes": pl.Array(pl.Float64, (5, 5)),
    }
    simulator = PushT().simulator()
    starts = simulator.checkpoint(np.arange(7, 32))
    assert frame["seed"].to_list() == list(range(7, 32))
    assert np.array_equal(
        frame["outcomes"], simulator.rollout(starts, simulator.world.own_candidates(starts.states))
    )


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(shard_size=st.integers(1, 30), order=st.sampled_from([list, reversed]))
def test_the_digest_ignores_shard_size_and_order(tmp_path_factory, shard_size, order):
    spec = physics_spec(shard_size=shard_size)
    built = build_without_ray(tmp_path_factory.mktemp("bank"), spec, order)
    whole = make_shard(physics_spec(shard_size=25), 0).receipt.sums
    assert built.manifest.outcome_digest == bank_digests([whole])["outcome_digest"]


@pytest.mark.parametrize("column", ["seed", "state", "actions", "outcomes"])
def test_the_digest_sees_one_bit_of_any_column(column):
    rows = from_parquet(make_shard(physics_spec(), 0).data)
    changed = rows | {column: rows[column].copy()}
    changed[column].reshape(-1).view(np.uint64)[-1] ^= 1
    assert RowSums.of(changed) != RowSums.of(rows)


def test_every_bad_shard_is_named(bank):
    shards = bank.folder / "shards"
    assert bank.problems() == []
    (shards / "000000.parquet").rename(shards / "stray.parquet")
    flip_a_bit(shards / "000002.parquet")
    (shards / ".DS_Store").touch()
    assert bank.problems() == [
        f"missing shard: {shards / '000000.parquet'}",
        f"changed shard: {shards / '000002.parquet'}",
        f"extra shard: {shards / 'stray.parquet'}",
    ]
    with pytest.raises(RaycascadeError, match="missing shard"):
        bank.read()


def test_a_wrong_digest_is_found(bank):
    wrong = bank.manifest.model_copy(update={"outcome_digest": "0" * 64})
    wrong.save(bank.folder / "manifest.json")
    assert Bank(bank.folder).problems() == ["the rows do not give the manifest's outcome_digest"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"states": 24}, "was changed"), ({"format_version": 2}, "Upgrade raycascade")],
)
def test_edited_and_newer_manifests_are_refused(bank, change, message):
    path = bank.folder / "manifest.json"
    path.write_text(json.dumps(read(path) | change))
    with pytest.raises(RaycascadeError, match=message):
        Bank(bank.folder)


def test_a_shard_path_cannot_leave_its_bank(bank):
    path = bank.folder / "manifest.json"
    body = read(path)
    del body["digest"]
    body["shards"][0]["file"] = "../elsewhere.parquet"
    path.write_text(json.dumps(body | {"digest": digest(body)}))
    with pytest.raises(RaycascadeError, match="expected 3 shards, numbered from"):
        Manifest.load(path)


def test_resuming_remakes_only_what_is_missing_or_damaged(bank, tmp_path):
    folder, spec = tmp_path / "resumed", physics_spec()
    with open_writer(folder, spec) as writer:
        writer.add(make_shard(spec, 2))
        writer.add(make_shard(spec, 0))
    with pytest.raises(RaycascadeError, match="unfinished"):
        Bank(folder)
    flip_a_bit(folder / "shards" / "000000.parquet")
    with (folder / "journal.jsonl").open("a") as journal:
        journal.write('\n{"index": 1, "sta')
    with open_writer(folder, spec) as writer:
        assert writer.pending == [0, 1]
        writer.add(make_shard(spec, 1))
    with open_writer(folder, spec) as writer:
        assert writer.pending == [0]
    assert build_without_ray(folder, spec).manifest == bank.manifest


class LeakySimulator:
    """Lets each candidate nudge the next by a rounding error."""

    libraries = ()

    def __init__(self):
        self._real = PushT().simulator()
        self.checkpoint = self._real.checkpoint

    def rollout(self, starts, actions):
        outcomes = self._real.rollout(starts, actions)
        outcomes[:, 1:, 2] = np.nextafter(outcomes[:, 1:, 2], np.inf)
        return outcomes


class LeakyWorld(PushT):
    def simulator(self):
        return LeakySimulator()

    replaying_simulator = simulator


def test_a_build_fails_when_candidate_order_matters():
    with pytest.raises(
        RaycascadeError, match=r"does not reset exactly: seed \d+: outcomes\[0, 2\]"
    ):
        make_shard(physics_spec(world=LeakyWorld()), 0)


def test_features_that_are_not_finite_name_their_seed():
    draft = production.simulate(PushT().simulator(), physics_spec(), 0)
    draft = replace(
        draft, views={"features": TiledFrames.of(np.zeros((10, 2, 2, 3), np.uint8), 10)}
    )
    features = np.where(np.arange(10) == 3, np.nan, 0)[:, None]
    with pytest.raises(RaycascadeError, match="Seed 10 gave non-finite features"):
        production.encode(draft, lambda _: features, {})
