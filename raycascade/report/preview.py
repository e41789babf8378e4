"""A contact sheet of a bank: one row per state, with its start and each candidate's outcome."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw

from raycascade.arrays import Arrays, concatenate, take
from raycascade.banks.manifest import Manifest
from raycascade.banks.writer import stored_rows, stored_shards
from raycascade.errors import RaycascadeError
from raycascade.models.observations import NOW, Observations, Reading, When
from raycascade.sims.world import World
from raycascade.storage.files import Location

STATES, CANDIDATES, CELL, CAPTION = 8, 8, 192, 18


def first_rows(folder: Location, manifest: Manifest) -> Arrays:
    """Of a bank that may be unfinished."""
    shards = list(stored_shards(folder, manifest).items())
    if not shards:
        raise RaycascadeError(f"{folder} has no states to draw yet.")
    needed = math.ceil(STATES / manifest.shard_size)
    rows = concatenate(stored_rows(folder, *each) for each in shards[:needed])
    return take(rows, slice(STATES))


def contact_sheet(world: World, rows: Arrays) -> bytes:
    """A PNG of a few stored states and candidates as the encoder sees them, rendered again."""
    seeds = rows["seed"]
    shown = {name: rows[name][:, :CANDIDATES] for name in ("actions", "outcomes")}
    observations = Observations(world, rows | shown)
    starts = observations.view(Reading(NOW, "views"))
    outcomes = observations.view(Reading(When("future", world.candidate_length), "views"))
    views = np.concatenate([starts[:, None], outcomes], axis=1)
    sheet = Image.new("RGB", (views.shape[1] * CELL, len(seeds) * (CELL + CAPTION)), "#e8eaed")
    for row, column in np.ndindex(views.shape[:2]):
        x, y = column * CELL + 2, row * (CELL + CAPTION)
        caption = f"candidate {column - 1}" if column else f"seed {seeds[row]}"
        ImageDraw.Draw(sheet).text((x, y + 3), caption, fill="black", font_size=12)
        sheet.paste(Image.fromarray(views[row, column]).resize((CELL - 4,) * 2), (x, y + CAPTION))
    png = io.BytesIO()
    sheet.save(png, "PNG")
    return png.getvalue()
