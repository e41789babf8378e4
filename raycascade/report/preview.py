"""A contact sheet of a bank: one row per state, with its start and each candidate's outcome."""

import io

import numpy as np
from PIL import Image, ImageDraw

from raycascade.arrays import Arrays
from raycascade.sims.scenario import draw, given_part
from raycascade.sims.world import World

STATES, CANDIDATES, CELL, CAPTION = 8, 8, 192, 18


def contact_sheet(world: World, rows: Arrays) -> bytes:
    """A PNG of a few states and candidates as the encoder sees them, rendered again."""
    simulator, seeds = world.simulator(), rows["seed"]
    starts, rows = draw(world, simulator, given_part(world, rows))
    actions = rows["actions"][:, :CANDIDATES]
    parts = [simulator.observe(starts, chosen) for chosen in (actions[:, :1, :0], actions)]
    views = np.concatenate(parts, axis=1)
    sheet = Image.new("RGB", (views.shape[1] * CELL, len(seeds) * (CELL + CAPTION)), "#e8eaed")
    for row, column in np.ndindex(views.shape[:2]):
        x, y = column * CELL + 2, row * (CELL + CAPTION)
        caption = f"candidate {column - 1}" if column else f"seed {seeds[row]}"
        ImageDraw.Draw(sheet).text((x, y + 3), caption, fill="black", font_size=12)
        sheet.paste(Image.fromarray(views[row, column]).resize((CELL - 4,) * 2), (x, y + CAPTION))
    png = io.BytesIO()
    sheet.save(png, "PNG")
    return png.getvalue()
