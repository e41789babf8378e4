import numpy as np
import pytest

from raycascade.banks import production
from raycascade.banks.writer import open_writer
from raycascade.engine import reproduction
from tests.support import flip_a_bit, invoke, physics_spec

ELSEWHERE = {"platform": "Darwin-arm64"}


def last_bits(rows):
    rows["outcomes"][::2] = np.nextafter(rows["outcomes"][::2], np.inf)


def shifted(column, place, by=3.0, rounding=last_bits):
    def change(rows):
        if rounding:
            rounding(rows)
        rows[column][place] += by

    return change


def verified(folder, change, software):
    """A bank as another machine might have built it: 40 states, with 200 rollouts."""
    spec = physics_spec(states=40, shard_size=40)
    draft = production.simulate(spec.world.simulator(), spec, 0)
    change(draft.rows)
    draft.software.update(software)
    with open_writer(folder, spec) as writer:
        writer.add(production.pack(draft))
        writer.finish()
    return invoke("bank", "verify", folder, "--replay", "all")


@pytest.mark.parametrize(
    ("change", "software", "status", "message"),
    [
        (lambda _: None, ELSEWHERE, 0, "40 states replayed with no difference"),
        (last_bits, ELSEWHERE, 4, "platform was Darwin-arm64 in the build, and is "),
        (last_bits, {"pymunk": "6.11.0"}, 4, "100 differ by a relative 1e-06 or less, and 0 by"),
        (last_bits, {"libc": "glibc 2.17"}, 4, "Floating-point drift"),
        (shifted("outcomes", np.s_[1, :2, 2]), ELSEWHERE, 4, "The largest difference is 3;"),
        (shifted("outcomes", np.s_[1, :3, 2]), ELSEWHERE, 5, "and 3 by more"),
        (shifted("outcomes", np.s_[1, 0, 2], rounding=None), ELSEWHERE, 5, "not those of rounding"),
        (shifted("outcomes", np.s_[1, 0, 2], np.nan), ELSEWHERE, 5, "difference is inf"),
        (shifted("actions", np.s_[1, 0]), ELSEWHERE, 5, "not those of rounding"),
        (last_bits, {}, 5, "The recorded platform and software are those of the replay"),
        (last_bits, {"pyarrow": "1", "torch": "1"}, 5, "no change of platform or library"),
        (last_bits, {"raycascade": "0.0.1"}, 5, "raycascade was 0.0.1 in the build"),
    ],
)
def test_drift_is_told_from_a_mismatch(tmp_path, change, software, status, message):
    result = verified(tmp_path, change, software)
    assert result.exit_code == status
    assert message in result.output


def test_batches_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "REPLAY_BATCH", 1)
    spec = physics_spec()
    with open_writer(tmp_path, spec) as writer:
        for index in writer.pending:
            draft = production.simulate(spec.world.simulator(), spec, index)
            shifted("outcomes", np.s_[1, 0, 2], 3.0 - index)(draft.rows)
            writer.add(production.pack(draft))
        writer.finish()
    said = invoke("bank", "verify", tmp_path, "--replay", "all").output
    assert "16 of 25 replayed states differ" in said
    assert "Of 125 rollouts, 65 differ by a relative 1e-06 or less, and 3 by more" in said
    assert "The largest difference is 3;" in said


@pytest.mark.parametrize("file", ["shards/000000.parquet", "manifest.json"])
def test_a_failed_hash_is_corruption_on_any_platform(tmp_path, file):
    verified(tmp_path, last_bits, ELSEWHERE)
    flip_a_bit(tmp_path / file)
    result = invoke("bank", "verify", tmp_path, "--replay", "all")
    assert result.exit_code == 3
    assert "drift" not in result.output
