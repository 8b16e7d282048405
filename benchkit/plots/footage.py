"""Figures of the corpus."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from benchkit.analysis.study import Analysis
from benchkit.plots import style
from benchkit.plots.style import INK, Data, label
from benchkit.tabular.names import codec_column


def information(data: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The spatial and temporal information of each source, from `notebook.sources`.

    Examples
    --------
    >>> plots.information(notebook.sources(corpus))
    """
    ax = style.new_axes(ax, 3.3)
    ax.scatter(data["si"], data["ti"], color=INK, s=20)
    ax.margins(0.15)
    ax.set(xlabel="Spatial information (SI)", ylabel="Temporal information (TI)")
    if 0 < len(data) <= 16:
        style.label_points(data.set_index("source")[["si", "ti"]], ax)
    return ax


def ladder(data: Data, *, ax: Axes | None = None) -> Axes:
    """Bitrate by CRF, from `Corpus.clips`: a line for each source and height, in its encoder's colour.

    Examples
    --------
    >>> plots.ladder(corpus.clips)
    """
    clips = data.run.corpus.clips if isinstance(data, Analysis) else data
    if column := codec_column(clips):
        clips = clips.assign(codec=clips[column])
    rungs = clips.reindex(columns=["source", "ref", "codec", "height", "crf", "kbps"]).dropna(subset=["crf", "kbps"])
    rungs = rungs.astype({"codec": object}).fillna({"codec": ""})
    ax = style.new_axes(ax, 3.3)
    looks = style.looks(rungs["codec"].unique())
    for (*_, codec), line in rungs.sort_values("crf").groupby(["source", "ref", "height", "codec"], dropna=False):
        ax.plot(line["crf"], line["kbps"], linewidth=1, markersize=4, alpha=0.7, **looks[codec])
    if len(rungs):
        ax.set(yscale="log", xlabel="CRF", ylabel="Bitrate (kb/s)", xticks=sorted(rungs["crf"].unique()))
        style.plain_log(ax.yaxis, rungs["kbps"])
        ax.legend([Line2D([], [], **look) for look in looks.values()], map(label, looks), frameon=False)
    return ax
