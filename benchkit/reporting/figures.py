"""Figures for the report, and as HTML for the explorer and for the first release's notebooks."""

import functools
import io
import warnings
from collections.abc import Callable

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.text import Text

from benchkit.plots import style
from benchkit.reporting.markup import Html, image
from benchkit.system.privacy import publishable


@functools.cache
def make_labels_publishable() -> None:
    """For a report's own kernel. Once a figure is a picture, no filter can reach its text."""
    set_text = Text.set_text
    Text.set_text = lambda self, s: set_text(self, s if s is None else publishable(str(s)))  # type: ignore[method-assign]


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
