"""Names, lists, amounts and times as a person reads them."""

import html
import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime


def few(names: Iterable[object], most: int = 5) -> str:
    """`a, b, c and 4 more`. One more takes no more room than its name, so it is named."""
    listed = [str(name) for name in names]
    if len(listed) <= most + 1:
        return ", ".join(listed)
    return f"{', '.join(listed[:most])} and {len(listed) - most} more"


def listing(names: Iterable[object], most: int = 8) -> str:
    """`a, b and c`."""
    listed = [str(name) for name in names]
    if len(listed) > most + 1:
        listed = [*listed[:most], f"{len(listed) - most} others"]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def shortened(text: str, most: int) -> str:
    """On one line, without its middle if it is too long. The end of a name or a traceback says the most."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def is_non_commercial(licence: str | None) -> bool:
    return bool(re.search("non-?commercial", licence or "", re.I))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def moment(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time, UTC):%Y-%m-%d %H:%M} UTC"


def size(count: float) -> str:
    """Of a number of bytes."""
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:,.1f} MB" if count >= 1e5 else f"{count / 1e3:,.1f} kB"


def fixed_width(rows: Sequence[Sequence[str]]) -> str:
    """A table as plain text. The first row is its header."""
    header, *body = ([re.sub(r"[\x00-\x1f\x7f]", " ", cell) for cell in row] for row in rows)
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * width * bool(name) for name, width in zip(header, widths, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, rule, *body))


def printable(text: object) -> str:
    """A file name that is not UTF-8 cannot be written as it is, so its odd bytes are spelt out."""
    return str(text).encode(errors="backslashreplace").decode()


def without_colours(text: str) -> str:
    """Without a terminal's colour codes."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def original(text: str) -> str:
    """The file name that `printable` was given."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), text)


class Brief:
    """A result that shows itself in a few lines, at a prompt and in a notebook."""

    def _lines(self) -> list[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        first, *rest = (html.escape(line) for line in self._lines())
        return f'<p class="tex2jax_ignore mathjax_ignore">{"<br>".join([f"<strong>{first}</strong>", *rest])}</p>'


# Every number in summary.json
STATISTICS = {
    "srocc": "SROCC",
    "plcc": "PLCC",
    "krocc": "KROCC",
    "srocc_within_source": "SROCC within source",
    "rmse": "RMSE",
    "rmse_raw": "raw RMSE",
    "bias": "bias",
    "max_error_raw": "worst clip's error",
    "frame_rmse_raw": "raw RMSE per frame",
    "frame_bias": "bias per frame",
    "frame_max_error_raw": "worst frame's error",
    "rmse_star": "RMSE*",
    "outlier_ratio": "outlier ratio",
} | {
    name: name
    for name in (
        *("auc_ds", "auc_bw", "c0", "n_clips", "n_sources", "n_failed", "n_refused"),
        *("runtime_total_ms", "cpu_total_ms", "peak_mb", "params", "gflops"),
    )
}


def amount(value: float, decimals: int) -> str:
    """With so many decimals, or more if it would otherwise show as 0."""
    if math.isfinite(value) and abs(value) > 1e-9:
        decimals = max(decimals, min(6, -math.floor(math.log10(abs(value)))))
    return f"{value:z.{decimals}f}"


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):.3g}%"
