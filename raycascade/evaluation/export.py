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
        query = Query(observations)
        every = self.every or world.candidate_length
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
            goal = self._of(world, query.goal)
            arrays |= {f"goal_{name}": array for name, array in goal.items()}
        if self.outcomes:
            if world.candidate_length % every:
                raise RaycascadeError(f"{every} does not divide {world.candidate_length} actions.")
            steps = range(every, world.candidate_length + 1, every)
            futures = [Moment(observations, When("future", step), set()) for step in steps]
            arrays |= self._stacked("future_", world, futures, 2)
            arrays["consequences"] = world.consequences(rows["state"], rows["outcomes"])
        return arrays

    def _of(self, world: World, moment: Moment) -> Arrays:
        traits = world.traits
        arrays: Arrays = {}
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
    exporter = _Exporter(cluster, bank, content, tasks)
    if out.name.lower().endswith(".npz"):
        exporter.write_file(out)
    else:
        exporter.write_folder(out)


class _Exporter:
    """Makes an export in parts of about PART_BYTES, each named after its first row."""

    def __init__(self, cluster: Cluster, bank: Bank, content: Content, tasks: Tasks) -> None:
        self._cluster, self._bank, self._content, self._tasks = cluster, bank, content, tasks
        manifest = bank.manifest
        example = content.arrays(manifest.world, bank.head(1))
        state_bytes = sum(array.nbytes for array in example.values())
        state_frames = sum(
            array[..., 0, 0, 0].size for name, array in example.items() if name.endswith("frames")
        )
        self._total_bytes = state_bytes * manifest.states
        self._part_states = max(1, PART_BYTES // state_bytes)
        self._needs_ray = state_frames * manifest.states > FRAMES_WITHOUT_RAY
        self._queries = queries_digest(manifest, tasks)
        self._constants = {
            "digest": np.array(self._queries),
            "convention": np.array(manifest.world.traits.actions.convention),
            "task_names": np.array(tasks.names),
        }

    def write_file(self, out: Location) -> None:
        if out.is_file():
            raise RaycascadeError(f"{out} exists. Remove it, or choose another name.")
        if self._total_bytes > MAX_FILE_BYTES:
            raise RaycascadeError(
                f"That is {self._total_bytes / 1e9:.1f} GB, too much for one file: give a folder."
            )
        parts = {
            name: {key: array.copy() for key, array in arrays.items()}
            for name, arrays in self._parts("Export", lambda _: True)
        }
        write_npz(out, concatenate(parts.pop(name) for name in sorted(parts)) | self._constants)

    def write_folder(self, out: Location) -> None:
        manifest = self._bank.manifest
        queries = digest(self._queries, self._bank.content_digest, manifest.shard_size)
        record = Export(queries=queries, content=self._content).signed()
        marker = out / EXPORT_NAME
        can_write = is_vacant(out) or (marker.is_file() and Export.load(marker) == record)
        if not can_write:
            raise RaycascadeError(f"{out} holds other files than this export. Choose a new folder.")

        def write(part: tuple[str, Arrays]) -> None:
            name, arrays = part
            write_npz(out / name, arrays | self._constants)

        with locked(out):
            record.save(marker)
            kept = {path.name for path in children(out) if path.name.endswith(".npz")}
            # A user's simulator may draw otherwise by now, whether or not its code has changed.
            if kept and manifest.world.simulator_code:
                for name, arrays in self._parts(
                    "Comparing stored files", lambda name: name in kept
                ):
                    _require_same(out / name, arrays)
            for _ in overlapped(write, self._parts("Export", lambda name: name not in kept)):
                pass

    def _parts(self, label: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Arrays]]:
        manifest = self._bank.manifest

        def jobs() -> Iterator[tuple[str, partial[Arrays]]]:
            for name, rows in self._rows_by_part():
                if is_wanted(name):
                    yield name, partial(_part, self._content, manifest.world, self._tasks, rows)
                else:
                    advance(len(rows["seed"]))

        with track(label, manifest.states, "states") as advance:
            if self._needs_ray:
                results = run_tasks(self._cluster, jobs())
            else:
                results = ((name, job()) for name, job in jobs())
            for name, arrays in results:
                advance(len(arrays["seed"]))
                yield name, arrays

    def _rows_by_part(self) -> Iterator[tuple[str, Arrays]]:
        for index, rows in enumerate(self._bank.shards()):
            for start in range(0, len(rows["seed"]), self._part_states):
                first_row = index * self._bank.manifest.shard_size + start
                yield f"{first_row:09d}.npz", take(rows, slice(start, start + self._part_states))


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
