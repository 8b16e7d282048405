"""The look of every figure, and its way into HTML."""

import contextlib
import io
import itertools
import warnings
from collections.abc import Iterable, Iterator

import matplotlib as mpl
import seaborn as sns
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from benchkit.reporting.markup import Html, image

WIDTH = 9.6  # Inches; 100 CSS pixels each.
INK = "#333333"

# Okabe and Ito's palette without its yellow, then Paul Tol's muted one. Both are colour-blind safe.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255"),
    *("#999933", "#117733", "#AA4499", "#44AA99", "#CC6677", "#777777", "#663300"),
)


def shade(colour: str, amount: float) -> str:
    """Toward white for a positive amount, toward black for a negative one."""
    return to_hex(sns.blend_palette([colour, "white" if amount > 0 else "black"], as_cmap=True)(abs(float(amount))))


def palette(competitors: Iterable[str]) -> dict[str, str]:
    """No palette stays distinct beyond some fifteen colours, so figures also name each competitor in place."""
    colours = (shade(colour, amount) for amount in itertools.cycle((0, -0.4, 0.35)) for colour in _COLOURS)
    return dict(zip(competitors, colours, strict=False))


def short(name: object, most: int = 28) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"


@contextlib.contextmanager
def canvas(height: float, width: float = WIDTH) -> Iterator[Figure]:
    style = {"text.parse_math": False, "font.size": 9, "axes.titlesize": 9.5, "grid.color": "#e8e8e8"}
    with mpl.rc_context(sns.axes_style("whitegrid") | style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure(figsize=(width, height), layout="constrained")


def embed(figure: Figure, alt: str) -> Html:
    """Call it inside `canvas`."""
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=160, metadata={"Software": None})
    return image(data.getvalue(), alt, round(100 * figure.get_figwidth()))
