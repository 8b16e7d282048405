"""The sections that the first release's 03_analysis imports, as a thin layer over the tables and `benchkit.plots`."""

from functools import partial

from benchkit import plots
from benchkit.analysis.study import Analysis
from benchkit.reporting import markup, summary
from benchkit.reporting.figures import drawn
from benchkit.reporting.markup import Html, nothing, number
from benchkit.reporting.tables import with_intervals

_TOO_FEW = "There is nothing to show: too few scores can be compared."
_MAIN = {
    "srocc": "SROCC",
    "plcc": "PLCC",
    "srocc_within_source": "SROCC within source",
    "krocc": "KROCC",
    "rmse": "RMSE",
}
_FURTHER = {
    "rmse_star": "RMSE*",
    "outlier_ratio": "Outlier ratio",
    "auc_ds": "AUC different/similar",
    "auc_bw": "AUC better/worse",
    "rmse_raw": "Raw RMSE",
    "bias": "Bias",
    "frame_rmse_raw": "Frame RMSE",
    "frame_bias": "Frame bias",
}


def _table(analysis: Analysis, headings: dict[str, str]) -> Html:
    found = with_intervals(analysis.estimates, {name: (heading, ".3f") for name, heading in headings.items()})
    found = found.reset_index()
    return markup.table(list(found), found.itertuples(index=False)) if len(found) else nothing(_TOO_FEW)


def verdict(analysis: Analysis) -> Html:
    return summary.first_screen(analysis)


def table(analysis: Analysis) -> Html:
    return _table(analysis, _MAIN)


def further(analysis: Analysis) -> Html:
    return _table(analysis, _FURTHER)


def forest(analysis: Analysis) -> Html:
    names = [name for name in ("srocc", "plcc") if name in set(analysis.estimates["statistic"])]
    figures = [drawn(partial(plots.forest, analysis, statistic=name), f"Forest plot of {name}") for name in names]
    return markup.join(figures) if figures else nothing(_TOO_FEW)


def significance(analysis: Analysis) -> Html:
    if analysis.overall.differences("srocc")["low"].isna().all():
        return nothing("No pair can be tested: there are too few sources.")
    return drawn(
        lambda: plots.significance(analysis, statistic="srocc", holm=True), "The difference in SROCC for each pair"
    )


def frontier(analysis: Analysis) -> Html:
    if analysis.costs.empty:
        return nothing("No runtimes are known, so cost is not compared.")
    return drawn(lambda: plots.frontier(analysis), "Accuracy against cost, with the efficient frontier")


def scatter(analysis: Analysis) -> Html:
    if not analysis.overall.compared:
        return nothing(_TOO_FEW)
    return drawn(lambda: plots.scatter(analysis), "Each predictor's scores against the target, with its fitted curve")


def breakdown(analysis: Analysis) -> Html:
    found = analysis.breakdown
    if found.empty:
        return nothing("The clips have no condition with a few values. --by names one.")
    found["cell"] = [
        markup.join([number(row.srocc), " ", markup.tag("small", number(row.mean_error, "+.2f"))])
        for row in found.itertuples()
    ]
    parts = []
    for (dataset, column), own in found.fillna({"dataset": ""}).groupby(["dataset", "column"], sort=False):
        cells = own.pivot(index="competitor", columns="value", values="cell").loc[
            own["competitor"].unique(), own["value"].unique()
        ]
        parts.append(markup.frame_table(cells.rename_axis(f"{dataset} by {column}".strip())))
    return markup.join(parts)
