"""A figure as HTML, for the explorer and for the first release's notebooks."""

import io
import warnings
from collections.abc import Callable

import matplotlib as mpl
import matplotlib.pyplot as plt

from benchkit.plots import style
from benchkit.reporting.markup import Html, image


def drawn(draw: Callable[[], style.Drawn], alt: str) -> Html:
    data = io.BytesIO()
    with mpl.rc_context(style.style()), plt.ioff(), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw().figure
        try:
            figure.savefig(data, format="png", dpi=160, metadata={"Software": None})
        finally:
            plt.close(figure)
    return image(data.getvalue(), alt, round(94 * figure.get_figwidth()))
