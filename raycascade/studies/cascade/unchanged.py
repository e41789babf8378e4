"""Whether users' code still does what a run recorded. Its hash misses the files that it reads."""

from collections.abc import Sequence

import numpy as np

from raycascade.artifacts import arrays_to_bytes
from raycascade.banks.bank import Bank
from raycascade.banks.writer import existing_manifest
from raycascade.engine.cluster import Cluster
from raycascade.engine.reproduction import require_reproduced
from raycascade.errors import RaycascadeError
from raycascade.records import digest
from raycascade.storage.files import Location
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.development_banks import development_folder, development_spec
from raycascade.studies.cascade.routing.ledger import true_losses
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.cascade.seal import CascadeSeal
from raycascade.studies.cascade.user_models import require_recorded_answers


def require_recorded_code(
    cluster: Cluster,
    artifacts: CascadeArtifacts,
    use: str,
    banks: Sequence[Bank],
    *,
    is_new: bool = False,
) -> None:
    """The models and losses, on the `banks` of one use. Predictions that are new need no check."""
    if any(task.loss for task in artifacts.protocol.tasks):
        _require_recorded_losses(artifacts, use)
    if artifacts.protocol.has_user_models and not is_new:
        require_recorded_answers(cluster, artifacts, use, banks)


def _require_recorded_losses(artifacts: CascadeArtifacts, use: str) -> None:
    """The first call records them."""
    tasks = artifacts.protocol.task_set
    predictions = f"predictions-{use}"
    losses = true_losses(tasks, artifacts.arrays(predictions))
    key = digest(artifacts.by_name[predictions], tasks.identity)
    recorded = artifacts.store.ensure(
        f"losses-{use}", key, lambda: arrays_to_bytes({"true": losses})
    )
    if not np.allclose(losses, artifacts.store.arrays(recorded)["true"], rtol=1e-6):
        raise RaycascadeError(
            f"The losses are not those that this run recorded: they differ on its {use} states. "
            "Restore them and the files that they read, or run the study in a new folder."
        )


def require_sealed_code(
    cluster: Cluster, run: CascadeRun, seal: CascadeSeal, given: Sequence[Location]
) -> None:
    """Before an audit that comes apart from its study, with any banks that it is `given`."""
    if not seal.user_code:
        return
    artifacts = seal.open(run.store)
    validation = _validation_banks(run, seal)
    for bank in validation:
        require_reproduced(cluster, bank.folder, bank.manifest)
    for bank in map(Bank, given):  # From another machine, whose graphics may draw otherwise.
        require_reproduced(cluster, bank.folder, bank.manifest, views=False)
    require_recorded_code(cluster, artifacts, "validation", validation)


def _validation_banks(run: CascadeRun, seal: CascadeSeal) -> list[Bank]:
    banks = []
    for wanted in seal.protocol.development_banks["validation"]:
        spec = development_spec(seal.protocol, wanted, seal.encoder)
        folder = development_folder(run.folder, wanted.name, spec)
        if existing_manifest(folder) is None:
            raise RaycascadeError(
                f"{folder} is missing, and your code is checked on it "
                "before an audit. Use `raycascade run`, which builds it again."
            )
        banks.append(Bank(folder))
    return banks
