"""Building an audit's bank apart from its run."""

from contextlib import suppress
from pathlib import Path
from typing import Unpack

from raycascade.api.banks import Bank
from raycascade.api.sessions import Resources, cluster_for
from raycascade.banks.manifest import Encode
from raycascade.devices.hardware import Precision
from raycascade.engine.building import build_banks
from raycascade.errors import FolderInUse, RaycascadeError
from raycascade.progress import say
from raycascade.runs.publishing import publish
from raycascade.storage.files import Location
from raycascade.studies.cascade.kind import KIND
from raycascade.studies.cascade.run import CascadeRun, run_of
from raycascade.studies.cascade.seal import CascadeSeal
from raycascade.usercode.reference import trust


def build_sealed_bank(
    out: Location,
    file: Location,
    name: str | None,
    *,
    env: str | None,
    encode: Encode | None,
    precision: Precision | None,
    weights: Path | None,
    shard_size: int | None,
    trust_code: bool,
    **resources: Unpack[Resources],
) -> Bank:
    """The bank that the seal in `file` fixes. Any `env` and `precision` must be the seal's."""
    seal = CascadeSeal.load(file)
    if trust_code:
        trust(seal.user_code)
    spec = seal.bank_spec(name, encode, shard_size)
    if env not in (None, spec.world.name):
        raise RaycascadeError(f"The seal's world is {spec.world.name}, not {env}.")
    loaded = seal.weights(weights, precision) if spec.encoder else None
    for code in spec.world.user_code:
        code.require_trusted()
    _record_in_run(file, seal)
    with cluster_for(resources, wants_gpus=bool(loaded)) as cluster:
        build_banks(cluster, {out: spec}, loaded, "Bank")
    return Bank(out)


def _record_in_run(file: Location, seal: CascadeSeal) -> None:
    """Whoever builds an audit's bank can look at it, so its run counts the audit as begun."""
    run = run_of(file, seal)
    if run is None:
        say(f"{file} is not in its run, whose history will show this bank once it is audited.")
    elif not run.is_opened(seal):
        run.note_build(seal)
        # If a command is at work there, the next report shows the build.
        with suppress(FolderInUse), CascadeRun.held(run.folder) as held:
            publish(KIND, held)
