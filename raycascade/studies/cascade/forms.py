"""The settings whose form or default depends on the world's kind of predictor."""

from typing import Annotated, Any

from pydantic import Field

from raycascade.models.spec import ModelSpec
from raycascade.records import Record, unless_set
from raycascade.sims.world import World
from raycascade.studies.cascade.predictors.recipes import (
    DirectRecipe,
    FullRecipe,
    FullTransformerRecipe,
    MediumRecipe,
    PoseRecipe,
    TransformerRecipe,
)
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.worlds.bullet.world import Bullet

# These banks are held in memory: 150 kB a state with future frames, about 30 kB without.
PredictorStates = Annotated[int, Field(ge=2, le=50_000)]
States = Annotated[int, Field(ge=2, le=200_000)]


class DevelopmentSizes(Record):
    training: PredictorStates = 990
    selection: PredictorStates = 180
    calibration: States = 180
    router: States = 5200
    validation: States = 1200
    physics: Annotated[int, Field(ge=2, le=2_000_000)] = unless_set(100_000)


class TransformerSizes(DevelopmentSizes):
    training: PredictorStates = 5000
    selection: PredictorStates = 250
    calibration: States = 1000
    router: States = 1000
    validation: States = 250


class UserModel(Record):
    """The user's own, in place of a recipe."""

    checkpoints: tuple[ModelSpec, ...] = Field(min_length=1, max_length=32)


OtherModel = DirectRecipe | PoseRecipe | UserModel
KINDS: dict[str, type[Record]] = {"direct": DirectRecipe, "pose": PoseRecipe}
RECORDS: dict[str, dict[str, type[Record]]] = {
    "mlp": {"banks": DevelopmentSizes, "medium": MediumRecipe, "full": FullRecipe},
    "transformer": {
        "banks": TransformerSizes,
        "medium": TransformerRecipe,
        "full": FullTransformerRecipe,
    },
}
RIDGE_ALPHA = {"mlp": 1.0, "transformer": 100.0}


def papers_predictor(world: World) -> str:
    """The kind that the paper trains in this world. Worlds that it does not have get PushT's."""
    return "transformer" if isinstance(world, Bullet) else "mlp"


def settled(setting: str, value: Any, predictor: str) -> Any:
    """What the user gave, or the default for None, in the form that this predictor takes."""
    if setting == "ridge_alpha":
        return RIDGE_ALPHA[predictor] if value is None else value
    kind = RECORDS[predictor][setting]
    if isinstance(value, OtherModel):
        kind = type(value)
    elif isinstance(value, dict) and "checkpoints" in value:
        kind = UserModel
    elif isinstance(value, dict) and "kind" in value and setting in MODELS:
        if predictor != "mlp" or str(value["kind"]) not in KINDS:
            raise ValueError(f"a kind is {' or '.join(KINDS)}, and the bullet world has neither")
        kind = KINDS[value["kind"]]
    return kind.strictly({} if value is None else value)
