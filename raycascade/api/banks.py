"""Building banks, and opening them in other libraries."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from raycascade.api.sessions import Place, Resources, cluster_for, location
from raycascade.arrays import Arrays
from raycascade.banks import bank
from raycascade.banks.manifest import Encode
from raycascade.banks.writer import existing_manifest
from raycascade.devices.hardware import Precision
from raycascade.encoders.spec import DINOV2, load_weights
from raycascade.errors import RaycascadeError
from raycascade.evaluation.expert_form import expert_warnings
from raycascade.progress import say
from raycascade.sims.contract import Tasks
from raycascade.sims.frames import Filter
from raycascade.sims.requests import is_encoded_by_default, make_world
from raycascade.sims.task_requests import load_tasks
from raycascade.sims.tasks import tasks_for
from raycascade.usercode.reference import trust
from raycascade.usercode.source import read_code_anew

if TYPE_CHECKING:
    import polars
    import torch.utils.data

    from raycascade.models.query import Query

TaskList = Sequence[Any] | str | Path | None
"""Tables, loss functions or their SPECs; or a TOML file that has `tasks`. None is the world's."""


class Bank(bank.Bank):
    """A finished bank. Every shard is checked against its hash as it is read."""

    def __init__(self, folder: Place, *, trust_code: bool = False) -> None:
        """With `trust_code`, it may run a simulator that it names and that you never have."""
        super().__init__(location(folder))
        if trust_code:
            trust(self.manifest.world.user_code)

    def __len__(self) -> int:
        return self.manifest.states

    def __repr__(self) -> str:
        world = self.manifest.world
        return f"<Bank {self.folder}: {len(self):,} states, {world.candidate_count} candidates>"

    def tasks(self, tasks: TaskList = None, *, query: "Query | None" = None) -> Tasks:
        """With a `query`, as its model is given them: for those states' goals."""
        read_code_anew()
        chosen = tasks_for(self.manifest.world, load_tasks(tasks))
        return chosen if query is None else chosen.at(self.head(len(query)))

    def query(self, states: int = 8) -> "Query":
        """The first states as a model is asked about them, to try one out in this process."""
        from raycascade.models.observations import Observations
        from raycascade.models.query import Query

        if states < 1:
            raise RaycascadeError(f"A query needs a state or more, not {states}.")
        observations = Observations(self.manifest.world, self.head(states))
        observations.features_from = self.manifest.encoder
        return Query(observations)

    def to_numpy(self, columns: Sequence[str] | None = None) -> Arrays:
        """The stored columns and `consequences`, or those that are named."""
        stored = None if columns is None else [*{"state", "outcomes", *columns}]
        rows = self.read(stored)
        rows["consequences"] = self.manifest.world.consequences(rows["state"], rows["outcomes"])
        self._require_columns(columns)
        return {name: rows[name] for name in columns or rows}

    def to_polars(self, columns: Sequence[str] | None = None) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self.to_numpy(columns))

    def to_torch(
        self, size: int | None = None, filter: Filter = "bilinear"
    ) -> "torch.utils.data.Dataset[dict[str, torch.Tensor]]":
        """One item per state. With a `size`, each also has its `frames`, rendered on demand."""
        from raycascade.api.dataset import BankDataset

        return BankDataset(self.manifest.world, self.to_numpy(), size, filter)

    def to_ray(self, columns: Sequence[str] | None = None) -> Any:
        """A lazy Ray Dataset. The workers must be able to read the bank's folder."""
        from raycascade.engine.datasets import as_ray_dataset

        self._require_columns(columns)
        return as_ray_dataset(self, columns)

    def export(
        self,
        out: Place,
        *,
        size: int = 224,
        filter: Filter = "bilinear",
        past: int = 0,
        every: int | None = None,
        outcomes: bool = False,
        tasks: TaskList = None,
        trust_code: bool = False,
        **resources: Unpack[Resources],
    ) -> None:
        """Queries as .npz, for a model elsewhere; or with `outcomes`, frames for training."""
        from raycascade.evaluation.export import Content, export_bank

        wanted = {
            "size": size,
            "filter": filter,
            "past": past,
            "every": every,
            "outcomes": outcomes,
        }
        content = Content.parse(wanted, "Cannot export this bank")
        if trust_code:
            trust(self.manifest.world.user_code)
        with cluster_for(resources, wants_gpus=False) as cluster:
            export_bank(cluster, self, location(out), content, self.tasks(tasks))

    def _require_columns(self, columns: Sequence[str] | None) -> None:
        if isinstance(columns, str):
            raise RaycascadeError(f"Give a list of columns, as in [{columns!r}].")
        known = [*self.head(1), "consequences"]
        unknown = [name for name in columns or () if name not in known]
        if unknown:
            raise RaycascadeError(
                f"{self.folder} has no '{unknown[0]}'. It has {', '.join(known)}."
            )


def build_bank(
    out: Place,
    env: Any,
    states: int | None = None,
    *,
    starts: Any = None,
    candidates: Any = None,
    goals: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    first_seed: int | None = None,
    encode: Encode | None = None,
    encoder: str | None = None,
    precision: Precision | None = None,
    weights: Path | str | None = None,
    shard_size: int | None = None,
    **resources: Unpack[Resources],
) -> Bank:
    """Build, resume or open a bank. `env` is a world's name, `gym:ID`, a SPEC or a class."""
    read_code_anew()
    chosen = {"starts": starts, "candidates": candidates, "goals": goals, **(settings or {})}
    world, given = make_world(env, chosen, "Cannot build this bank")
    world.require_installed()
    rows = min(map(len, given.values()), default=None)
    if states is None:
        states = rows
    if states is None:
        raise RaycascadeError("Give the number of states.")
    if rows and states > rows:
        raise RaycascadeError(
            f"The file of starts has {rows:,} rows, too few for {states:,} states."
        )
    if encode is None:
        encode = "current" if encoder or is_encoded_by_default(env) else "none"
    if encoder and encode == "none":
        raise RaycascadeError(f"The encoder {encoder} would have nothing to encode.")

    from raycascade.engine.building import build_banks, request_bank

    folder = location(out)
    old = existing_manifest(folder)
    if not encoder:
        encoder = old.encoder.name if old and old.encoder else DINOV2
    loaded = None
    if encode != "none":
        loaded = load_weights(Path(weights) if weights else None, encoder)
    with cluster_for(resources, wants_gpus=bool(loaded)) as cluster:
        spec = request_bank(
            folder,
            cluster,
            world,
            states,
            encode,
            loaded,
            first_seed=first_seed,
            shard_size=shard_size,
            precision=precision,
        )
        build_banks(cluster, {folder: spec}, loaded, "Bank", given, may_skip_ray=True)
    built = Bank(folder)
    if old and old.complete:
        built.require_intact()
    for warning in expert_warnings(built):
        say(warning)
    return built
