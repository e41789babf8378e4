"""Real episodes, dreams and reconstructions, as pictures."""

import io
import math
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from raycascade.arrays import Arrays, FloatArray, Images, take
from raycascade.report.figures import as_gif
from raycascade.seeds import as_array
from raycascade.studies.occlusion.agents import AUTOENCODER, Agents
from raycascade.studies.occlusion.analysis import REALITY
from raycascade.studies.occlusion.controllers.contract import states_of
from raycascade.studies.occlusion.dreams import WARM_FRAMES, Dreamer, real_runs, shown_runs
from raycascade.studies.occlusion.seal import OcclusionSeal
from raycascade.studies.occlusion.visits import visits
from raycascade.worlds.occlusion.geometry import Band
from raycascade.worlds.occlusion.render import render

ZOOM, CAPTION, GAP, COLUMNS, EVERY, FRAME_MS = 2, 16, 4, 7, 2, 70
_SHOWN_FRAMES = 12


def _film(clips: Mapping[str, Images]) -> bytes:
    """The clips side by side, each under its name."""
    side = ZOOM * next(iter(clips.values())).shape[1]
    rows = math.ceil(len(clips) / COLUMNS)
    columns = min(len(clips), COLUMNS)
    cells = [divmod(index, COLUMNS) for index in range(len(clips))]
    corners = [(column * (side + GAP), row * (side + CAPTION) + CAPTION) for row, column in cells]
    empty = Image.new("RGB", (columns * (side + GAP), rows * (side + CAPTION)), "white")
    for name, (left, top) in zip(clips, corners, strict=True):
        ImageDraw.Draw(empty).text((left + 2, top - CAPTION + 1), name, "black", font_size=11)

    def frame(step: int) -> Image.Image:
        image = empty.copy()
        for clip, corner in zip(clips.values(), corners, strict=True):
            zoomed = Image.fromarray(clip[step]).resize((side, side), Image.Resampling.NEAREST)
            image.paste(zoomed, corner)
        return image

    steps = min(len(clip) for clip in clips.values())
    return as_gif([frame(step) for step in range(0, steps, EVERY)], FRAME_MS)


def _episode_states(episodes: Arrays, index: int) -> FloatArray:
    return states_of(take(episodes, [index]))[0]


def real_films(
    played: Mapping[str, Arrays], judged: str, band: Band, seeds: range
) -> Iterator[tuple[str, bytes]]:
    """The first episode, and those with the judged controller's longest catch and shortest miss."""
    found = visits(played[judged], band)
    has_move = ~np.isnan(found["move"])
    is_caught = found["interceptions"] > 0
    catches = take(found, has_move & is_caught)
    misses = take(found, has_move & ~is_caught)
    chosen = {"Typical: the first episode": 0}
    if len(catches["move"]):
        longest = catches["move"].argmax()
        chosen[f"Selected: it has the longest catch of {judged}"] = int(catches["episode"][longest])
    if len(misses["move"]):
        shortest = misses["move"].argmin()
        chosen[f"Selected: it has the shortest miss of {judged}"] = int(misses["episode"][shortest])
    for caption, episode in chosen.items():
        clips = {
            name: render(_episode_states(each, episode), band) for name, each in played.items()
        }
        yield f"{caption}. Seed {seeds[episode]}.", _film(clips)


def dream_films(
    seal: OcclusionSeal, agents: Agents, watched: Mapping[str, Arrays]
) -> Iterator[tuple[str, bytes]]:
    band, seeds = seal.protocol.band, seal.dream_seeds
    runs = real_runs(band, as_array(seeds))

    @cache
    def dreamer(model: str, seed: int) -> Dreamer:
        make = agents.dreamer(model, seed)
        return make()

    captions = "Typical: the first dream", "Selected: the first with a hidden start"
    for index, (caption, run) in enumerate(zip(captions, shown_runs(runs, band), strict=False)):
        clips = {REALITY: render(_episode_states(runs, run)[WARM_FRAMES:], band)}
        for label, (model, _, seed) in seal.protocol.dreamers.items():
            clips[label] = dreamer(model, seed).pictures(watched[label]["codes"][index])
        yield f"{caption}. Seed {seeds[run]}; all take the same actions.", _film(clips)


def reconstructions(seal: OcclusionSeal, agents: Agents) -> bytes:
    """For each band, evenly spaced frames of the first held-out episode above V's copies."""
    from raycascade.studies.occlusion.published.autoencoder import Autoencoder

    network = Autoencoder.from_arrays(agents.arrays(AUTOENCODER))
    strips = []
    for split in ("val_mix", "short", "long"):
        states = _episode_states(agents.arrays(f"data-{split}"), 0)
        chosen = np.linspace(0, len(states) - 1, _SHOWN_FRAMES).astype(int)
        frames = render(states[chosen], seal.protocol.splits[split].band)
        copies = network.pictures(network.posteriors(frames)[:, 0])
        for row in frames, copies:
            padded = np.pad(row, [(0, 0), (0, 2), (0, 2), (0, 0)], constant_values=255)
            strips.append(np.hstack(list(padded)))
    data = io.BytesIO()
    Image.fromarray(np.vstack(strips)).save(data, "PNG")
    return data.getvalue()
