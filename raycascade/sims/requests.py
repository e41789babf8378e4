"""From the short forms that users write to complete records. This may run their code."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, cast

import numpy as np

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.errors import RaycascadeError
from raycascade.progress import say
from raycascade.sims.catalogue import PRESETS, WORLDS, AnyWorld
from raycascade.sims.choices import FEWEST_CANDIDATES, Recorded
from raycascade.sims.custom import probing
from raycascade.sims.recorded import RecordedActions
from raycascade.sims.scenario import from_function, restore
from raycascade.sims.starts_file import choice_for, read_starts, require_fitting
from raycascade.sims.world import World
from raycascade.specs import split_spec
from raycascade.usercode.reference import FORMS, GYMNASIUM, Reference

_CUSTOM_CANDIDATES = {"kind": "random", "count": 16, "length": 10}


def make_world(env: Any, settings: Mapping[str, Any], source: object) -> tuple[AnyWorld, Arrays]:
    """The world, and what its file of starts gives, if it has one.

    `env` is a preset, `gym:ID`, a SPEC or a class. `settings` override a preset's.
    """
    with redirect_stdout(sys.stderr):
        defaults, inline = _defaults(env)
        overrides = {key: value for key, value in settings.items() if value is not None}
        wanted = inline | overrides
        kind = WORLDS[defaults["name"]]
        _require_no_conflict(kind, wanted, source)
        fields = defaults | wanted
        given = Arrays()
        if "starts" in wanted:
            fields["starts"], given = _starts(wanted["starts"])
        if "goal_origin" in given:
            fields.setdefault("goals", True)
            if not fields["goals"]:
                del given["goal_origin"]
        if given:
            fields["starts"] = choice_for(given)

        usual = dict(defaults.get("candidates", {}))
        chosen = wanted.get("candidates")
        if "expert_actions" in given:
            candidates = _candidates_with_expert(chosen, usual, given["expert_actions"])
        else:
            candidates = _candidates(chosen, usual)
        if isinstance(candidates, Reference):
            stand_in = kind.parse(fields | {"candidates": {"kind": "random"}}, source)
            candidates = _function_candidates(stand_in, candidates, given)

        world = kind.parse(fields | {"candidates": candidates}, source)
        require_fitting(world, given)
        if isinstance(world.candidates, Recorded):
            given["actions"] = cast(FloatArray, RecordedActions(world, given))
    return world, given


def _require_no_conflict(kind: type[World], wanted: Mapping[str, Any], source: object) -> None:
    if "name" in wanted:
        raise RaycascadeError(f"{source}: give one name.")
    has_other_candidates = wanted.get("candidates", "paper") != "paper"
    for setting in kind.own_candidate_fields:
        if setting in wanted and has_other_candidates:
            raise RaycascadeError(f"{source}: give {setting} or candidates but not both.")


def is_encoded_by_default(env: Any) -> bool:
    preset = PRESETS.get(split_spec(env)[0]) if isinstance(env, str) else None
    return preset is not None and preset.is_encoded


def world_for_resuming(world: AnyWorld, earlier: AnyWorld, folder: object) -> AnyWorld:
    """The world for work in a folder that was begun with `earlier`, whose rules hold there."""
    kept = world.with_rules_of(earlier)
    if kept != world:
        say(
            f"{folder} was begun by an earlier release, and keeps its rule that actions go on "
            "after an episode's end. If your episodes end, use a new folder."
        )
    return kept


def _defaults(env: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """A world's fields, and the settings that follow its name."""
    if isinstance(env, str):
        name, inline = split_spec(env)
        if name in PRESETS:
            return PRESETS[name].settings, inline
        if ":" not in name:
            raise RaycascadeError(
                f"Unknown world '{name}'. Known: {', '.join(PRESETS)}; or give gym:ID, {FORMS}."
            )
        if name.startswith("gym:"):
            arguments = {"id": name.removeprefix("gym:"), **inline}
            return _custom_world_fields(Reference.of(GYMNASIUM, arguments)), {}
    return _custom_world_fields(Reference.of(env, is_stored=True)), {}


def _custom_world_fields(reference: Reference) -> dict[str, Any]:
    chosen = {"candidates": _CUSTOM_CANDIDATES, "goals": True, "stop_at_episode_end": True}
    return probing.describe(reference) | chosen


def _table(wanted: Any) -> dict[str, Any]:
    """`KIND,key=value` as a table."""
    if isinstance(wanted, Mapping):
        return dict(wanted)
    kind, settings = split_spec(str(wanted))
    return {"kind": kind, **settings}


def _starts(wanted: Any) -> tuple[dict[str, Any] | None, Arrays]:
    table = _table(wanted)
    if table == {"kind": "reset"}:
        return None, {}
    table.setdefault("kind", "mid-episode")
    if table["kind"] == "mid-episode":
        return table, {}
    path = Path(str(wanted)).expanduser()
    if not path.is_file():
        raise RaycascadeError(f"Starts are reset, mid-episode or an .npz file, not '{wanted}'.")
    return None, read_starts(path)


def _candidates(wanted: Any, usual: dict[str, Any]) -> dict[str, Any] | Reference | None:
    if wanted is None:
        return usual or None
    if callable(wanted):
        return Reference.of(wanted, is_stored=True)
    table = _table(wanted)
    table.setdefault("kind", usual.get("kind", "random"))
    kind = str(table["kind"])
    if ":" in kind:
        del table["kind"]
        return Reference.of(kind, table, is_stored=True)
    if table == {"kind": "paper"}:
        return None
    if kind not in ("ring", "random", "recorded"):
        raise RaycascadeError(
            f"Candidates are paper, ring, random, recorded, or {FORMS}; not '{wanted}'."
        )
    kept = usual if kind == usual.get("kind") else {"length": usual.get("length", 1)}
    return kept | table


def _candidates_with_expert(
    wanted: Any, usual: dict[str, Any], experts: FloatArray
) -> dict[str, Any] | Reference | None:
    """Recorded candidates, unless another kind is named. All are as long as the expert's."""
    other_rows = len(experts) - 1
    length = experts.shape[1]
    table = {} if wanted is None or callable(wanted) else _table(wanted)
    is_drawn = bool(table.keys() & {"scale", "repeat"}) or other_rows < FEWEST_CANDIDATES
    kind = table.get("kind", "random" if is_drawn else "recorded")
    if kind == "recorded" and not callable(wanted):
        count = min(Recorded.model_fields["count"].default, other_rows)
        return {"kind": "recorded", "count": count, "length": length} | table
    if usual or length > 1:
        usual = {"kind": "random"} | usual | {"length": length}
    return _candidates(wanted, usual)


def _function_candidates(world: AnyWorld, function: Reference, given: Arrays) -> dict[str, Any]:
    """Call the function on the first state, to learn how many candidates it gives and how long."""
    first = {"seed": np.zeros(1, np.int64)} | take(given, slice(1))
    states = restore(world.simulator(), first).states
    _, count, length, _ = from_function(world, function, states, first["seed"]).shape
    return {"kind": "function", "count": count, "length": length, "function": function}
