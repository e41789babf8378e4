"""What the packaged predictors share: they are models that read one view of a query."""

from collections.abc import Callable
from functools import partial

import numpy as np

from raycascade.arrays import FloatArray, Images
from raycascade.models.query import Query, Start
from raycascade.sims.frames import resized
from raycascade.training.dense import Dense

THUMBNAIL_SIZE = 32


def thumbnails(views: Images) -> FloatArray:
    """What a pixel network reads of the encoder's views."""
    small = np.stack([resized(view, THUMBNAIL_SIZE, "box") for view in views])
    return small.astype(np.float32) / 255


class Views:
    """What the predictors of one run read. `query.once` derives each view once for them all."""

    def __init__(self, pca: Dense) -> None:
        self.pca = pca
        self.named: dict[str, Callable[[Start], FloatArray]] = {
            "features": self._features,
            "latents": self._latents,
            "thumbnails": self._thumbnails,
        }

    def _features(self, start: Start) -> FloatArray:
        return start.features

    def _latents(self, start: Start) -> FloatArray:
        return self.pca(start.once(self._features).reshape(len(start), -1))

    def _thumbnails(self, start: Start) -> FloatArray:
        return thumbnails(start.frames(crop=True))


class Predictor:
    """Predicts each candidate's consequence. It is never shown a state or an outcome."""

    device = "cpu"

    def __init__(self, views: Views, reads: str) -> None:
        self.reads = reads
        self._view = views.named[reads]

    def predict(self, query: Query) -> FloatArray:
        return self.forward(query.once(self._view), query.action_inputs)

    def forward(self, view: FloatArray, actions: FloatArray) -> FloatArray:
        """The view it `reads`, and (states, candidates, inputs) -> (states, candidates, dim)."""
        raise NotImplementedError

    def forward_call(self, view: FloatArray, actions: FloatArray) -> Callable[[], object]:
        """What the ledger times."""
        return partial(self.forward, view, actions)
