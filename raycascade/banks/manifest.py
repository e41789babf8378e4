"""manifest.json: what a bank is meant to hold, and the hashes of what it does hold."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raycascade.arrays import IntArray
from raycascade.encoders.spec import EncoderSpec
from raycascade.records import Document, Name, Record, Sha256, unless_set
from raycascade.sims.catalogue import AnyWorld

Encode = Literal["none", "current", "all"]

MANIFEST_NAME = "manifest.json"
MAX_STATES = 100_000_000
MAX_SHARDS = 1_000_000
MAX_SHARD_STATES = 65_536
MAX_SHARD_FRAMES = 1_024
MAX_SHARD_VALUES = 50_000_000
MAX_SHARD_BYTES = 2 * 10**9
MANY_FRAMES = 10_000


def frames_per_state(world: AnyWorld, encode: Encode) -> int:
    return {"none": 0, "current": 1, "all": 1 + world.candidate_count}[encode]


def default_shard_size(
    world: AnyWorld, encode: Encode, states: int, *, on_gpus: bool = False
) -> int:
    """Seconds of work for one core: little for a crash to cost, yet few shards for the driver."""
    frames = frames_per_state(world, encode)
    growth = max(1, states // 125_000)
    shard_frames = 64 * min(2, growth)
    if on_gpus and states * frames >= MANY_FRAMES:
        shard_frames = 256  # A GPU would finish smaller ones faster than the driver stores them.
    size = max(1, shard_frames // frames) if frames else 1024 * min(8, growth)
    if world.starts or world.candidates:
        by_work = max(1, int(2048 * min(8, growth) / world.work))
        return min(size, by_work, _largest_shard(world))
    return size


def _largest_shard(world: AnyWorld) -> int:
    return max(1, MAX_SHARD_VALUES // world.row_values)


def _state_bytes(world: AnyWorld) -> int:
    """At most: a start and a goal may each have an origin."""
    return 8 * (world.action_values + (world.candidate_count + 4) * world.traits.state_size)


class SealLink(Record):
    digest: Sha256
    bank: Name


class BankSpec(Record):
    """Everything that decides a bank's content."""

    world: AnyWorld
    states: int = Field(ge=1, le=MAX_STATES)
    first_seed: int = Field(ge=0, lt=2**63 - MAX_STATES)
    shard_size: int = Field(ge=1, le=MAX_SHARD_STATES)
    encode: Encode
    encoder: EncoderSpec | None
    seal: SealLink | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        frames = self.shard_size * frames_per_state(self.world, self.encode)
        if (self.encoder is None) != (self.encode == "none"):
            raise ValueError("a bank names an encoder exactly when it has features")
        if frames and not self.world.traits.renders:
            raise ValueError("this simulator has no render(), so there is nothing to encode")
        largest = _largest_shard(self.world)
        if self.shard_size > largest:
            raise ValueError(f"a shard of this world may hold {largest:,} states")
        size = _state_bytes(self.world)
        if size > MAX_SHARD_BYTES:
            raise ValueError(
                f"one state and its outcomes take {size / 1e9:.1f} GB, and a shard may hold "
                f"{MAX_SHARD_BYTES / 1e9:.0f} GB: use fewer candidates"
            )
        if frames > MAX_SHARD_FRAMES:
            raise ValueError(f"a shard may hold {MAX_SHARD_FRAMES:,} frames, not {frames:,}")
        if self.shard_count > MAX_SHARDS:
            raise ValueError(
                f"a bank may have {MAX_SHARDS:,} shards, not {self.shard_count:,}: "
                "raise the shard size"
            )
        return self

    @property
    def shard_count(self) -> int:
        return -(-self.states // self.shard_size)

    def seeds(self, start: int = 0, count: int = MAX_STATES) -> IntArray:
        return self.first_seed + np.arange(start, min(start + count, self.states))

    def shard_seeds(self, index: int) -> IntArray:
        return self.seeds(index * self.shard_size, self.shard_size)


def shard_file(index: int) -> str:
    return f"shards/{index:06d}.parquet"


class ShardEntry(Record):
    file: str
    states: int
    sha256: Sha256
    view_sums: tuple[float, ...] = unless_set(())
    """Of the frames behind its features, if a user's simulator drew them."""


class Manifest(Document, BankSpec):
    complete: bool = False
    outcome_digest: Sha256 | None = None
    feature_digest: Sha256 | None = None
    replayed_states: int = 0
    """States that the build re-executed, finding no difference."""
    software: dict[str, str] = Field(default_factory=dict)
    shards: tuple[ShardEntry, ...] = ()

    @model_validator(mode="after")
    def _check_shards(self) -> Self:
        # Names are fixed, so a manifest cannot point outside its bank.
        count = self.shard_count if self.complete else 0
        expected = [shard_file(index) for index in range(count)]
        if [shard.file for shard in self.shards] != expected:
            raise ValueError(f"expected {len(expected)} shards, numbered from {shard_file(0)}")
        for index, shard in enumerate(self.shards):
            states = min(self.shard_size, self.states - index * self.shard_size)
            if shard.states != states:
                raise ValueError(
                    f"{shard.file} should have {states:,} states, not {shard.states:,}"
                )
        has_features = self.complete and self.encode != "none"
        if bool(self.outcome_digest) != self.complete or bool(self.feature_digest) != has_features:
            raise ValueError("its digests do not go with 'complete' and 'encode'")
        return self

    @property
    def spec(self) -> BankSpec:
        return BankSpec.part_of(self)
