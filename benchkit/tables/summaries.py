"""Which rows of a table are totals, means and the like. One would pass for a clip, and lift every PLCC to 1."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchkit.errors import InputError
from benchkit.stats.mappings import Floats
from benchkit.tables.numerals import number

# No clip is called so, and the table's numbers cannot confirm it.
_STATISTIC = (
    r"variance|std?|(std?\.?|standard) ?(dev(iation)?|err(or)?)|\d\d ?%( ci)?|(\d\d ?% )?confidence interval|"
    r"(p?lcc|pcc|sro?cc|kro?cc|rmse|correlation|(pearson|spearman|kendall)('s)?( (r|rho|tau|correlation))?)"
    r"( (vs\.?|with) \w+)?"
)
_TOTAL = (
    r"(grand |sub-?)?totals?|sum|mean|average|avg|overall|median|"
    r"gesamt|summe|mittelwert|ergebnis|durchschnitt|moyenne|somme|promedio|totale|合计|总计|平均|合計|итого"
)
_LABEL = rf"(?i)({_STATISTIC}|{_TOTAL}|(min|max)(imum)?|count|n)\.?:?"
_HAS_TOTAL = re.compile(rf"(?i)(?<![a-z])({_TOTAL})(?![a-z])")
_MOST_FOOTER_ROWS = 8
_MOST_ROWS_IN_A_SUBTOTAL = 200


def _sums_up(own: Floats, rounding: Floats, block: Floats, *, is_labelled: bool) -> bool:
    """Whether each of a row's numbers is the same summary of its column in `block`, as far as it was rounded.

    A clip may well be the best or the median in every column, so such a row must be labelled too. For any other, the
    chance that a clip lands on all the numbers must be under 1 in 10,000.
    """
    columns = np.isfinite(own) & (np.isfinite(block).sum(axis=0) > (1 if is_labelled else 3))
    own, rounding, block = own[columns], rounding[columns], block[:, columns]
    if not columns.any():
        return False
    least, most = np.nanmin(block, 0), np.nanmax(block, 0)
    is_outside = (own < least - rounding) | (own > most + rounding)
    chance = np.where(is_outside, 1e-3, 4 * rounding / np.maximum(most - least, 4 * rounding)).prod()
    summaries = [np.nansum(block, 0), np.nanmean(block, 0)]
    if is_labelled:
        summaries += [least, most, np.nanmedian(block, 0), np.nanstd(block, 0, ddof=1), np.isfinite(block).sum(0)]
    # A column that is constant, such as a height, may just be repeated.
    agrees = (abs(summaries - own) <= rounding + 1e-9 * abs(own)) | (own == least) & (own == most)
    return bool((is_labelled or chance < 1e-4) and agrees.all(axis=1).any())


def summary_rows(cells: pd.DataFrame, path: Path) -> pd.Series:
    """Their labels, by line. A name alone makes no total: the numbers must agree."""
    numbers = cells.map(number).to_numpy(float).clip(-1e150, 1e150)
    texts = cells.to_numpy()
    words = np.where(np.isnan(numbers), texts, "")
    labels = pd.Series([next(filter(None, row), "") for row in words], dtype="str")
    last_few = range(max(1, len(cells) - _MOST_FOOTER_ROWS), len(cells))

    # The foot is the last few rows, as far as each is named like a summary or alone lacks its name or its source.
    is_odd = labels.str.fullmatch(_LABEL) & ~labels.duplicated(keep=False)
    for column in (labels.to_numpy(), cells.get("source", labels).to_numpy()):
        if all(column[: last_few.start + 1]):
            is_odd |= column == ""
    foot = list(itertools.takewhile(is_odd.get, reversed(last_few)))

    found: list[int] = []
    for at, label in labels.items():
        blocks = []
        if _HAS_TOTAL.search(" ".join(words[at])):
            blocks.append(numbers[max([at - _MOST_ROWS_IN_A_SUBTOTAL, -1, *found[-1:]]) + 1 : at])
        if at == 0 or at in last_few:
            blocks.append(np.delete(numbers[: at + 1] if at else numbers, [at, *found], 0))
        if not blocks:
            continue
        rounding = np.array([0.51 / 10 ** len(re.sub(r"^[^.,]*|\D", "", text)[:30]) for text in texts[at]])
        is_confirmed = any(_sums_up(numbers[at], rounding, block, is_labelled=at in foot) for block in blocks)
        is_statistic = re.fullmatch(rf"(?i)({_STATISTIC})\.?:?", label)
        if is_confirmed or (at in foot and (at - 1 in found or is_statistic)):
            found.append(at)
        elif at in foot:
            raise InputError(
                f"{path}, line {cells.index[at]}: is {label or 'this row'!r} a clip, or a summary of the rows above? "
                "Its numbers do not sum them up. Remove a summary. Give a clip a source and a name of its own."
            )
    return labels.set_axis(cells.index).iloc[found].replace("", "unnamed")
