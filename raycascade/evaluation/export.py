"""A bank as plain .npz files: queries without outcomes, or frames with them for training."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from pydantic import Field

from raycascade.arrays import Arrays, concatenate, take
from raycascade.banks.bank import Bank
from raycascade.engine.cluster import Cluster
from raycascade.engine.tasks import run_tasks
from raycascade.errors import RaycascadeError
from raycascade.evaluation.exchange import queries_digest
from raycascade.models.observations import Observations, When
from raycascade.models.query import Moment, Query
from raycascade.progress import track
from raycascade.records import Document, Record, digest
from raycascade.sims.contract import Tasks
from raycascade.sims.frames import MAX_SIZE, Filter
from raycascade.sims.world import World
from raycascade.storage.files import Location, children, is_vacant, locked, overlapped
from raycascade.storage.npz import read_npz, write_npz

EXPORT_NAME = "export.json"
PART_BYTES, MAX_FILE_BYTES = 64_000_000, 2_000_000_000
# Up to here, rendering in this process takes less time than starting Ray would save.
FRAMES_WITHOUT_RAY = 10_000


class Content(Record):
    size: int = Field(default=224, ge=0, le=MAX_SIZE)
    """Of frames. Zero leaves them out."""
    filter: Filter = "bilinear"
    past: int = Field(default=0, ge=0)
    every: int | None = Field(default=None, ge=1)
    """Actions between frames, past and future. The default is a whole candidate."""
    outcomes: bool = False

    def arrays(self, world: World, rows: Arrays) -> Arrays:
        observations = Observations(world, rows)
        query, every = Query(observations), self.every or world.candidate_length
        arrays: Arrays = {
            name: rows[name] for name in ("seed", "actions", "features") if name in rows
        }
        arrays |= self._of(world, query)
        if "history" in rows:
            arrays["past_actions"] = query.past_actions
        if self.past * every > world.history_length:
            raise RaycascadeError(
                f"{self.past} past frames, one every {every} actions, need more than this bank's "
                f"history of {world.history_length}. Lower --past or --every."
            )
        if self.past:
            moments = [query.past(every * back) for back in range(self.past, 0, -1)]
            arrays |= self._stacked("past_", world, moments, 1)
        if world.goals:
            arrays |= {f"goal_{name}": a for name, a in self._of(world, query.goal).items()}
        if self.outcomes:
            if world.candidate_length % every:
                raise RaycascadeError(f"{every} does not divide {world.candidate_length} actions.")
            steps = range(every, world.candidate_length + 1, every)
            futures = [Moment(observations, When("future", step), set()) for step in steps]
            arrays |= self._stacked("future_", world, futures, 2)
            arrays["consequences"] = world.consequences(rows["state"], rows["outcomes"])
        return arrays

    def _of(self, world: World, moment: Moment) -> Arrays:
        traits, arrays = world.traits, Arrays()
        if self.size and traits.renders:
            arrays["frames"] = moment.frames(self.size, self.filter)
        if traits.has_agent:
            arrays["agent_position"] = moment.agent_position
            arrays["agent_velocity"] = moment.agent_velocity
        if self.outcomes or not traits.hidden_state:
            arrays["state"] = moment.state
        return arrays

    def _stacked(self, prefix: str, world: World, moments: list[Moment], axis: int) -> Arrays:
        each = [self._of(world, moment) for moment in moments]
        return {prefix + name: np.stack([part[name] for part in each], axis) for name in each[0]}


class Export(Document):
    queries: str
    content: Content


def export_bank(
    cluster: Cluster, bank: Bank, out: Location, content: Content, tasks: Tasks
) -> None:
    """To one .npz file, or to a folder of them, which is resumed if it is there."""
    manifest, world = bank.manifest, bank.manifest.world
    example = content.arrays(world, bank.head(1))
    state_bytes = sum(array.nbytes for array in example.values())
    frames = sum(a[..., 0, 0, 0].size for n, a in example.items() if n.endswith("frames"))
    size = max(1, PART_BYTES // state_bytes)
    constants = {
        "digest": np.array(queries_digest(manifest, tasks)),
        "convention": np.array(world.traits.actions.convention),
        "task_names": np.array(tasks.names),
    }

    def make(label: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Arrays]]:
        def jobs() -> Iterator[tuple[str, partial[Arrays]]]:
            for index, rows in enumerate(bank.shards()):
                for start in range(0, len(rows["seed"]), size):
                    name = f"{index * manifest.shard_size + start:09d}.npz"
                    piece = take(rows, slice(start, start + size))
                    if is_wanted(name):
                        yield name, partial(_part, content, world, tasks, piece)
                    else:
                        advance(len(piece["seed"]))

        with track(label, manifest.states, "states") as advance:
            small = frames * manifest.states <= FRAMES_WITHOUT_RAY
            results = ((n, job()) for n, job in jobs()) if small else run_tasks(cluster, jobs())
            for name, arrays in results:
                advance(len(arrays["seed"]))
                yield name, arrays

    if out.name.lower().endswith(".npz"):
        if out.is_file():
            raise RaycascadeError(f"{out} exists. Remove it, or choose another name.")
        if (total := state_bytes * manifest.states) > MAX_FILE_BYTES:
            raise RaycascadeError(
                f"That is {total / 1e9:.1f} GB, too much for one file: give a folder."
            )
        made = make("Export", lambda _: True)
        parts = {name: {k: a.copy() for k, a in arrays.items()} for name, arrays in made}
        write_npz(out, concatenate(parts.pop(name) for name in sorted(parts)) | constants)
        return
    record = Export(
        queries=digest(constants["digest"].item(), bank.content_digest, manifest.shard_size),
        content=content,
    ).signed()
    if not is_vacant(out) and not (
        (out / EXPORT_NAME).is_file() and Export.load(out / EXPORT_NAME) == record
    ):
        raise RaycascadeError(f"{out} holds other files than this export. Choose a new folder.")
    with locked(out):
        record.save(out / EXPORT_NAME)
        kept = {path.name for path in children(out) if path.name.endswith(".npz")}
        # A user's simulator may draw otherwise by now, whether or not its code has changed.
        if kept and world.simulator_code:
            for name, arrays in make("Comparing stored files", lambda name: name in kept):
                _require_same(out / name, arrays)
        made = make("Export", lambda name: name not in kept)
        for _ in overlapped(lambda part: write_npz(out / part[0], part[1] | constants), made):
            pass


def _require_same(file: Location, arrays: Arrays) -> None:
    stored = read_npz(file)
    for name, array in arrays.items():
        if name not in stored or not np.array_equal(stored[name], array):
            raise RaycascadeError(
                f"The simulator has changed since {file} was written: its '{name}' differ. "
                "Restore it and the files that it reads, or choose a new folder."
            )


def _part(content: Content, world: World, tasks: Tasks, rows: Arrays) -> Arrays:
    parameters = tasks.at(rows).parameters
    every_state = np.broadcast_to(parameters, (len(rows["seed"]), *parameters.shape[1:]))
    return content.arrays(world, rows) | {"task_parameters": every_state}
