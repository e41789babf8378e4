"""Charts, as SVG, and animations, as GIFs."""

import io
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image


def new_figure(
    height: float, columns: int = 1, *, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, height), layout="constrained")
    panels = list(figure.subplots(1, columns, squeeze=False, sharey=sharey)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    # A fixed salt and no date make the page the same each time.
    with matplotlib.rc_context({"svg.hashsalt": "raycascade"}):
        figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def as_gif(frames: Sequence[Image.Image], frame_ms: int) -> bytes:
    """It rests on its last frame before it starts again."""
    data = io.BytesIO()
    durations = [frame_ms] * (len(frames) - 1) + [8 * frame_ms]
    # The default quantiser takes ten times as long.
    first, *rest = (each.quantize(128, Image.Quantize.FASTOCTREE) for each in frames)
    first.save(data, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return data.getvalue()
