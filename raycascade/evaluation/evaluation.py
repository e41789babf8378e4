"""An evaluation from its request to its numbers."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from raycascade.banks.bank import Bank
from raycascade.banks.shards import PHYSICAL_COLUMNS, to_parquet
from raycascade.engine.cluster import Cluster
from raycascade.errors import RaycascadeError
from raycascade.evaluation.baselines import Baselines
from raycascade.evaluation.episodes import Episodes
from raycascade.evaluation.expert_form import expert_warnings
from raycascade.evaluation.inference import summarise
from raycascade.evaluation.kept import ReadOnceBank, kept
from raycascade.evaluation.measures import measure, state_table
from raycascade.evaluation.outputs import ModelOutputs, StoredModel
from raycascade.evaluation.overlap import require_apart
from raycascade.evaluation.running import run_model
from raycascade.evaluation.units import require_right_units
from raycascade.models.spec import ModelSpec
from raycascade.progress import say
from raycascade.records import FORMAT_VERSION, Document, Record, Seed, Sha256
from raycascade.sims.contract import Tasks
from raycascade.software import software
from raycascade.stats.bootstrap import fewest_draws
from raycascade.storage.files import Location, is_vacant, locked, write_atomically

EVALUATION_NAME = "eval.json"
EvaluatedModel = ModelSpec | StoredModel
MAX_MODELS = 100
LIMITS = (
    "Intervals count whole episodes, and are conditional on these tasks. A model's describe its "
    "checkpoint, and only a method's count the spread of checkpoints. Each holds by itself; "
    "verdicts are adjusted for the number of comparisons.",
    "Regret is relative to the best candidate, in a simulator. It says nothing about closed-loop "
    "control or robots.",
    "Latency is the median of calls on one state, one task and all its candidates, on one thread. "
    "It leaves out rendering, and the encoder behind any stored features.",
)


class Resampling(Record):
    draws: int = Field(default=10_000, ge=100, le=200_000)
    level: float = Field(default=0.95, gt=0.5, lt=1)
    seed: Seed = 0


class Evaluation(Document):
    """Marks a folder as the evaluations of one bank."""

    bank: Sha256


@contextmanager
def open_folder(out: Location | None, bank: Bank) -> Iterator[Location]:
    if out is None:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    marker = out / EVALUATION_NAME
    if not is_vacant(out):
        if not marker.is_file():
            raise RaycascadeError(f"{out} holds other files. Choose a new folder.")
        if Evaluation.load(marker).bank != bank.content_digest:
            raise RaycascadeError(
                f"{out} holds an evaluation on another bank. Choose a new folder."
            )
    with locked(out):
        Evaluation(bank=bank.content_digest).save(marker)
        yield out


def require_sound(
    bank: Bank, models: Sequence[EvaluatedModel], trained_on: Sequence[Bank], plan: Resampling
) -> None:
    """Everything that can be refused before any work."""
    if not 1 <= len(models) <= MAX_MODELS:
        raise RaycascadeError(f"Give from 1 to {MAX_MODELS} models, not {len(models)}.")
    label, count = Counter(model.label for model in models).most_common(1)[0]
    if count > 1:
        raise RaycascadeError(
            f"{count} models have the label '{label}'. Give each one: LABEL=SPEC."
        )
    if bank.manifest.states < 2:
        raise RaycascadeError(f"{bank.folder} has one state, and an interval needs more.")
    least = fewest_draws(plan.level, 1)
    if plan.draws < least:
        raise RaycascadeError(f"A level of {plan.level} needs {least:,} draws or more.")
    Episodes.of(bank).require_several(bank.folder)
    for training in trained_on:
        require_apart(bank, training)


def evaluate_models(
    cluster: Cluster,
    bank: Bank,
    models: Sequence[EvaluatedModel],
    tasks: Tasks,
    trained_on: Sequence[Bank],
    plan: Resampling,
    folder: Location,
    *,
    has_report: bool,
) -> dict[str, Any]:
    bank = ReadOnceBank(bank)
    manifest, world = bank.manifest, bank.manifest.world
    warnings = kept(bank, "warnings", partial(expert_warnings, bank))
    for warning in warnings:
        say(warning)
    # First whatever is quick to fail: files, and the tasks' own code.
    stored = {
        model.label: model.read(bank, tasks) for model in models if not isinstance(model, ModelSpec)
    }
    require_right_units(bank, stored.values())
    episodes = Episodes.of(bank)
    baselines = Baselines(bank, tasks, episodes)

    def outputs_of(model: EvaluatedModel) -> ModelOutputs:
        if not isinstance(model, ModelSpec):
            return stored[model.label]
        outputs = run_model(cluster, bank, model, tasks, folder, has_report=has_report)
        require_right_units(bank, [outputs])
        return outputs

    outputs = [outputs_of(model) for model in models]
    states = measure(world, tasks, bank.shards(PHYSICAL_COLUMNS), outputs, baselines, episodes)
    if has_report:
        write_atomically(folder / "states.parquet", to_parquet(state_table(states)))
    return {
        "format_version": FORMAT_VERSION,
        **summarise(states, outputs, plan.draws, plan.level, plan.seed),
        "states": manifest.states,
        "clusters": len(episodes),
        "candidates": world.candidate_count,
        "tasks": list(tasks.names),
        **plan.model_dump(),
        "bank": manifest.model_dump(
            mode="json", include={"world", "first_seed", "outcome_digest", "feature_digest"}
        ),
        "trained_on": [each.manifest.outcome_digest for each in trained_on],
        "software": software(),
        "limits": [*warnings, *LIMITS, world.traits.limit],
    }
