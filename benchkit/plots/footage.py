"""Figures of the corpus."""

import pandas as pd
from matplotlib.axes import Axes

from benchkit.analysis.analysis import Analysis
from benchkit.plots import style
from benchkit.plots.style import INK, Data, Drawn
from benchkit.tables.names import settings_of


def information(data: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The spatial and temporal information of each source, from `notebook.sources`.

    Examples
    --------
    >>> plots.information(notebook.sources(corpus))
    """
    ax = style.new_axes(ax, 2.4)
    ax.scatter(data["si"], data["ti"], color=INK, s=20)
    ax.margins(0.15)
    ax.set(xlabel="Spatial information (SI)", ylabel="Temporal information (TI)")
    if 0 < len(data) <= 16:
        style.label_points(data.set_index("source")[["si", "ti"]], ax)
    return ax


def ladder(data: Data, *, ax: Axes | None = None) -> Drawn:
    """Bitrate by CRF, from `Corpus.clips`: a line for each source and height, in its setting's colour.

    Examples
    --------
    >>> plots.ladder(corpus.clips)
    """
    clips = data.run.corpus.clips if isinstance(data, Analysis) else data
    rungs = clips.reindex(columns=["source", "ref", "height", "crf", "kbps"])
    rungs = rungs.assign(codec=settings_of(clips)).dropna(subset=["crf", "kbps", "codec"])
    looks = style.looks(rungs["codec"].unique())

    def draw(rows: pd.DataFrame, ax: Axes) -> None:
        for (*_, codec), line in rows.sort_values("crf").groupby(["source", "ref", "height", "codec"], dropna=False):
            ax.plot(line["crf"], line["kbps"], linewidth=1, markersize=4, alpha=0.7, **looks[codec])
        ax.set(yscale="log", xlabel="CRF", ylabel="Bitrate (kb/s)", xticks=sorted(rows["crf"].unique()))
        style.plain_log(ax.yaxis, rows["kbps"])

    drawn = style.panels(rungs, [], draw, ax, height=2.4)
    style.legend(looks if len(looks) > 1 else {}, drawn)
    return drawn
