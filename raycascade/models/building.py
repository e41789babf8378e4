"""Making a user's model from what names it, in the same way in every process."""

import inspect
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from raycascade.errors import RaycascadeError
from raycascade.usercode.reference import Reference, user_errors


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        # torch.manual_seed would also replace the seed of a GPU that has yet to start.
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            generator.manual_seed(seed)
        torch.mps.manual_seed(seed)


def seeded_call(function: Callable[[], Any], seed: int) -> Any:
    """Whatever it draws is the same in every actor, even if it is the first to import torch."""
    had_torch = "torch" in sys.modules
    seed_globals(seed)
    result = function()
    return result if had_torch or "torch" not in sys.modules else seeded_call(function, seed)


def build(reference: Reference, device: str) -> Any:
    """Call a class or factory, with the `device` if it takes one. Anything else is the model."""
    made = reference.load()
    is_model = not inspect.isclass(made) and any(hasattr(made, m) for m in ("predict", "score"))
    if is_model or not callable(made):
        if reference.arguments:
            raise RaycascadeError(f"{reference.target} is an object, and takes no arguments.")
        return made
    with reference.in_base_folder(), user_errors(f"Creating {reference.target}"):
        wanted = {"device": device} if "device" in inspect.signature(made).parameters else {}
        return seeded_call(partial(made, **wanted | reference.arguments), 0)
