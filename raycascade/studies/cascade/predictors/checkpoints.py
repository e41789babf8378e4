"""A trained predictor, as it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass

from raycascade.arrays import Arrays
from raycascade.records import Record
from raycascade.studies.cascade.predictors.compiled import (
    DirectPredictor,
    PosePredictor,
    ResidualPredictor,
)
from raycascade.studies.cascade.predictors.predictor import Predictor, Views
from raycascade.studies.cascade.predictors.recipes import (
    DirectRecipe,
    MediumRecipe,
    PoseRecipe,
    TransformerRecipe,
)


@dataclass(frozen=True)
class Checkpoint:
    recipe: Record
    """It says which architecture the weights belong to."""
    weights: Arrays
    calibrator: Arrays

    def load(self, views: Views, device: str) -> Predictor:
        match self.recipe:
            case MediumRecipe():
                return ResidualPredictor(views, self.weights, self.calibrator)
            case DirectRecipe():
                return DirectPredictor(views, self.weights)
            case PoseRecipe():
                return PosePredictor(views, self.weights, self.recipe.reads)
            case TransformerRecipe():
                return self._transformer(views, device)
        raise TypeError(f"No predictor has the recipe {self.recipe!r}.")

    def _transformer(self, views: Views, device: str) -> Predictor:
        # The others need no torch.
        from raycascade.studies.cascade.predictors.network import TorchPredictor
        from raycascade.studies.cascade.predictors.transformer import TokenTransformer

        network = TokenTransformer.from_arrays(self.weights)
        return TorchPredictor(views, network, self.calibrator, device)


Pair = Mapping[str, Checkpoint]
"""Medium and Full."""
