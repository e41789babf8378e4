"""A rollout engine on Ray that measures world models by the decisions they make."""

from typing import TYPE_CHECKING

from raycascade.errors import RaycascadeError
from raycascade.lazy import lazy_attributes
from raycascade.version import __version__ as __version__

if TYPE_CHECKING:
    from raycascade.api.banks import Bank, build_bank
    from raycascade.api.checking import check
    from raycascade.api.controllers import evaluate_controllers
    from raycascade.api.evaluating import evaluate
    from raycascade.api.serving import Cascade
    from raycascade.api.sessions import session
    from raycascade.api.studies import run_study
    from raycascade.evaluation.metrics import metrics
    from raycascade.models.contract import Model, Needs
    from raycascade.models.query import Moment, Query
    from raycascade.sims.contract import Tasks
    from raycascade.sims.custom.contract import Environment
    from raycascade.stats.comparison import compare

__all__ = [
    "Bank",
    "Cascade",
    "Environment",
    "Model",
    "Moment",
    "Needs",
    "Query",
    "RaycascadeError",
    "Tasks",
    "build_bank",
    "check",
    "compare",
    "evaluate",
    "evaluate_controllers",
    "metrics",
    "run_study",
    "session",
]
__getattr__ = lazy_attributes(
    __name__,
    Bank="api.banks",
    Cascade="api.serving",
    Environment="sims.custom.contract",
    Model="models.contract",
    Moment="models.query",
    Needs="models.contract",
    Query="models.query",
    Tasks="sims.contract",
    build_bank="api.banks",
    check="api.checking",
    compare="stats.comparison",
    evaluate="api.evaluating",
    evaluate_controllers="api.controllers",
    metrics="evaluation.metrics",
    run_study="api.studies",
    session="api.sessions",
)
