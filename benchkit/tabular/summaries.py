"""Which rows of a table are totals, means and the like. One would pass for a clip, and lift every PLCC to 1."""

import itertools
import re
from pathlib import Path

import pandas as pd

from benchkit.errors import InputError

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
LABEL = rf"(?i)({_STATISTIC}|{_TOTAL}|(min|max)(imum)?|count|n)\.?:?"
_MOST_FOOTER_ROWS = 8
_MOST_ROWS_IN_A_SUBTOTAL = 200


def _sums_up(cells: pd.Series, own: pd.Series, block: pd.DataFrame, *, is_labelled: bool) -> bool:
    """Whether each of a row's numbers is the same summary of its column in `block`, as far as it was rounded.

    A clip may well be the best or the median in every column, so such a row must be labelled too. For any other, the
    chance that a clip lands on all the numbers must be under 1 in 10,000.
    """
    columns = own.notna() & (block.nunique() > (0 if is_labelled else 2))
    if not columns.any():
        return False
    own, block = own[columns], block.loc[:, columns]
    decimals = cells[columns].str.replace(r"^[^.,]*[.,]?|\D", "", regex=True).str.len()
    rounding = 0.51 * 0.1**decimals + 1e-9 * own.abs()
    least, most = block.min(), block.max()
    chances = (4 * rounding / (most - least)).clip(upper=1).where(own.between(least, most), 1e-3)
    summaries = [block.sum(), block.mean(), block.std()]
    if is_labelled:
        summaries += [block.median(), least, most, block.count()]
    return (is_labelled or chances.prod() < 1e-4) and any(((each - own).abs() <= rounding).all() for each in summaries)


def summary_rows(cells: pd.DataFrame, numbers: pd.DataFrame, path: Path) -> pd.Series:
    """Their labels, by line. A name alone makes no total: the numbers must agree."""
    numbers = numbers.where(numbers.abs() < 1e150)
    words = cells.where(numbers.isna(), "").to_numpy()
    labels = pd.Series([next(filter(None, row), "") for row in words], cells.index, "str")
    lines = list(cells.index)

    # The foot is the last few rows, as far as each is named like a summary or alone lacks its name or its source.
    is_odd = labels.str.fullmatch(LABEL) & ~labels.duplicated(keep=False)
    for column in (labels, cells.get("source", labels)):
        if all(column.iloc[: max(2, len(lines) - _MOST_FOOTER_ROWS)]):
            is_odd |= column == ""
    foot = list(itertools.takewhile(is_odd.get, lines[: -_MOST_FOOTER_ROWS - 1 : -1][: len(lines) - 1]))[::-1]

    found: list[int] = []
    start = 0
    for at, line in enumerate(lines):
        blocks = []
        if re.search(rf"(?i)(?<![a-z])({_TOTAL})(?![a-z])", " ".join(words[at])):
            blocks.append(numbers.iloc[max(start, at - _MOST_ROWS_IN_A_SUBTOTAL) : at])
        if at == 0 or at >= len(lines) - _MOST_FOOTER_ROWS:
            blocks.append(numbers.iloc[: at or None].drop(index=[line, *found], errors="ignore"))
        is_summary = any(_sums_up(cells.loc[line], numbers.loc[line], b, is_labelled=line in foot) for b in blocks)
        if line in foot and not is_summary:
            is_summary = lines[at - 1] in found[-1:] or bool(re.fullmatch(rf"(?i)({_STATISTIC})\.?:?", labels[line]))
            if not is_summary:
                raise InputError(
                    f"{path}, line {line}: is {labels[line] or 'this row'!r} a clip, or a summary of the rows above? "
                    "Its numbers do not sum them up. Remove a summary. Give a clip a source and a name of its own."
                )
        if is_summary:
            found.append(line)
            start = at + 1
    return labels[found].replace("", "unnamed")
