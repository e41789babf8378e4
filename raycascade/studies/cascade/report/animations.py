"""Closed-loop episodes as GIFs, drawn from their stored states."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from raycascade.arrays import Arrays, FloatArray
from raycascade.report.figures import as_gif
from raycascade.sims.world import World
from raycascade.studies.cascade.loop.playing import LEARNED, REFERENCES
from raycascade.studies.cascade.loop.results import measures
from raycascade.worlds.pusht.loop import has_arrived

CELL, CAPTION, FRAME_MS = 180, 18, 250


def gifs(world: World, episodes: Arrays) -> Iterator[tuple[str, bytes]]:
    """A random episode, and those in which the cascade most outdid and most trailed Full."""
    router, full = (measures(episodes, policy)["error_px"] for policy in ("router", "full"))
    chosen = {
        "Typical: drawn at random": np.random.default_rng(0).integers(len(router)),
        "Selected: the cascade's final error was lowest beside Full's": (router - full).argmin(),
        "Selected: it was highest beside Full's": (router - full).argmax(),
    }
    for caption, episode in chosen.items():
        yield f"{caption}. Seed {episodes['seed'][episode]}.", _gif(world, episodes, int(episode))


def _gif(world: World, episodes: Arrays, episode: int) -> bytes:
    policies = (*LEARNED, *REFERENCES)
    goal = episodes["goal"][episode]

    def block(state: FloatArray) -> list[FloatArray]:
        return world.sketch(state, world.consequences(state[None], state[None, None])[0, 0])

    def frame(step: int) -> Image.Image:
        image = Image.new("RGB", (len(policies) * CELL, CELL + CAPTION), "white")
        pen = ImageDraw.Draw(image)
        for column, policy in enumerate(policies):
            state = episodes[f"{policy}.states"][episode, step]
            corner = (column * CELL, CAPTION)
            taken = (episodes[f"{policy}.picks"][episode, :step] >= 0).sum()
            layers = block(goal), block(state), world.sketch_rest(state, state)
            for polygons, colour in zip(layers, ("#9fe0b0", "#77889a", "#4169e1"), strict=True):
                for polygon in polygons:
                    pen.polygon((corner + CELL * polygon.clip(0, 1)).ravel().tolist(), colour)
            pen.rectangle([corner, (corner[0] + CELL - 1, CAPTION + CELL - 1)], outline="#d9dde3")
            caption = f"{policy}: {taken}{', arrived' if has_arrived(state, goal) else ''}"
            pen.text((corner[0] + 4, 2), caption, "black", font_size=12)
        return image

    return as_gif([frame(step) for step in range(episodes["router.states"].shape[1])], FRAME_MS)
