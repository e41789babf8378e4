"""Evaluating models."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Unpack

from raycascade.api.banks import Bank, TaskList
from raycascade.api.sessions import Place, Resources, cluster_for, location
from raycascade.engine.request import ONE_PER_GPU
from raycascade.errors import EVAL_RESUMABLE, RESUMABLE, RaycascadeError
from raycascade.evaluation.evaluation import (
    EvaluatedModel,
    Resampling,
    evaluate_models,
    open_folder,
    require_sound,
)
from raycascade.evaluation.exchange import PredictionFile
from raycascade.evaluation.outputs import StoredModel
from raycascade.evaluation.running import discard_outputs
from raycascade.models.spec import ModelSpec, model_fields
from raycascade.process_state import python_generator_unchanged
from raycascade.runs.history import RUN_NAME
from raycascade.storage.files import locate
from raycascade.usercode.reference import trust


@python_generator_unchanged()
def evaluate(
    bank: Bank | Place,
    models: Mapping[str, Any] | Sequence[Any],
    *,
    out: Place | None = None,
    tasks: TaskList = None,
    trained_on: Bank | Place | Sequence[Bank | Place] | None = None,
    methods: Mapping[str, str] | None = None,
    draws: int = 10_000,
    level: float = 0.95,
    seed: int = 0,
    resume: bool = False,
    trust_code: bool = False,
    **resources: Unpack[Resources],
) -> dict[str, Any]:
    """What `raycascade eval --json` prints. With `out`, the report is written there too.

    A model is a SPEC, a class, a factory, an object, an .npz file of predictions, or a run's
    folder. `models` may give each a label, and `methods` each label a method. Every model is
    scored anew, unless `resume` vouches that the outputs in `out` are still its own.
    """
    if resume and out is None:
        raise RaycascadeError("There is nothing to resume without --out.")
    opened = _opened(bank)
    if trust_code:
        trust(opened.manifest.world.user_code)
    chosen = opened.tasks(tasks)  # First, since it has all code that is named after it read anew.
    specs = _model_specs(models)
    for spec in specs:
        if trust_code and isinstance(spec, StoredModel):
            spec.trust_code()
    specs = _with_methods(specs, methods or {})
    plan = Resampling.parse({"draws": draws, "level": level, "seed": seed}, "Cannot evaluate")
    training = [_opened(each) for each in _as_list(trained_on)]
    require_sound(opened, specs, training, plan)
    place = None if out is None else location(out)
    with _advising_resume(), open_folder(place, opened) as folder:
        if not resume:
            for spec in specs:
                discard_outputs(folder, spec.label)
        with (
            cluster_for(resources, wants_gpus=False, model_gpu=ONE_PER_GPU) as cluster,
            ExitStack() as copies,
        ):
            for spec in specs:
                if isinstance(spec, ModelSpec):
                    copies.callback(spec.reference.release)
            result = evaluate_models(
                cluster, opened, specs, chosen, training, plan, folder, has_report=out is not None
            )
        if out is not None:
            from raycascade.report.evaluation_page import write_evaluation

            write_evaluation(folder, result)
    return result


@contextmanager
def _advising_resume() -> Iterator[None]:
    """The engine's advice, to repeat the command, would here score every model anew."""
    try:
        yield
    except RaycascadeError as error:
        error.args = (str(error).replace(RESUMABLE, EVAL_RESUMABLE),)
        raise


def _as_list(given: Any) -> Sequence[Any]:
    if isinstance(given, list | tuple | Iterator):
        return list(given)
    return [] if given is None else [given]


def _opened(bank: Bank | Place) -> Bank:
    return bank if isinstance(bank, Bank) else Bank(bank)


def _model_specs(models: Mapping[str, Any] | Sequence[Any]) -> list[EvaluatedModel]:
    if isinstance(models, Mapping):
        return [_model_spec(model, label) for label, model in models.items()]
    return [_model_spec(model, None) for model in _as_list(models)]


def _with_methods(specs: list[EvaluatedModel], methods: Mapping[str, str]) -> list[EvaluatedModel]:
    if unknown := set(methods) - {spec.label for spec in specs}:
        raise RaycascadeError(f"methods: no model has the label '{min(unknown)}'.")
    updated = []
    for spec in specs:
        method = methods.get(spec.label, spec.method)
        updated.append(spec.parse(dict(spec) | {"method": method}, "methods"))
    return updated


def _model_spec(model: Any, label: str | None) -> EvaluatedModel:
    settings = {} if label is None else {"label": str(label)}
    if isinstance(model, os.PathLike):
        model = os.fspath(model)
    stored = None
    if isinstance(model, str):
        stored = _sealed_policy(model, settings) or PredictionFile.of(model, settings)
    return stored or ModelSpec.of(model, settings)


def _sealed_policy(text: str, settings: dict[str, Any]) -> StoredModel | None:
    """None, if `text` does not name a run's folder."""
    place, fields = model_fields(text)
    names_code = ":" in place.replace("://", "")
    if names_code:
        return None
    folder = locate(place)
    if not (folder / RUN_NAME).is_file():
        return None

    from raycascade.studies.cascade.serving.evaluating import SealedPolicy  # A slow import.

    named = {"label": folder.resolve().name, "place": place}
    return SealedPolicy.parse(named | fields | settings, place)
