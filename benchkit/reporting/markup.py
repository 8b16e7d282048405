"""HTML and Markdown in which names from users stay text."""

import base64
import html
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from benchkit.system.privacy import publishable
from benchkit.wording import amount, printable

# JupyterLab needs it with each output. The report has it once.
STYLE = f"<style>{Path(__file__).with_name('sections.css').read_text('utf-8')}</style>"


@dataclass(frozen=True)
class Html:
    """Markup that is safe to show. Any other value is escaped by the functions here."""

    markup: str

    def _repr_html_(self) -> str:
        return f'{STYLE}<div class="benchkit tex2jax_ignore mathjax_ignore">{self.markup}</div>'

    def __repr__(self) -> str:
        return "<a section of the report>"


def _safe(value: object) -> str:
    if isinstance(value, Html):
        return value.markup
    # In a span of its own, a dollar sign cannot open a formula in JupyterLab.
    return html.escape(printable(value)).replace("$", "<span>$</span>")


def join(parts: Iterable[object]) -> Html:
    return Html("".join(map(_safe, parts)))


def tag(name: str, *parts: object, kind: str = "") -> Html:
    attributes = f' class="{kind}"' if kind else ""
    return Html(f"<{name}{attributes}>{join(parts).markup}</{name}>")


def note(*parts: object) -> Html:
    return tag("p", *parts, kind="note")


def nothing(why: str) -> Html:
    """A section that consists of this alone is left out of the report."""
    return tag("p", why, kind="nothing")


def bullets(lines: Iterable[object], most: int = 50) -> Html:
    items = list(lines)
    if len(items) > most + 1:
        items[most:] = [f"… and {len(items) - most} more, which scores.csv and corpus.json list."]
    return tag("ul", *(tag("li", item) for item in items)) if items else Html("")


def table(header: Sequence[object], rows: Iterable[Sequence[object]], *, prose: bool = False) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, kind="prose" if prose else ""), kind="wide")


def image(data: bytes, alt: str, width: int, kind: str = "png") -> Html:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return Html(f'<img src="{source}" alt="{html.escape(alt)}" width="{width}">')


def picture(pixels: NDArray[np.uint8], alt: str, width: int, *, exact: bool = False) -> Html:
    """`exact` keeps every pixel as it is, for a crop in which coding artefacts are to be judged."""
    shown, data = Image.fromarray(pixels), io.BytesIO()
    if not exact:
        shown.thumbnail((2 * width, 2 * width))
    shown.save(data, "png" if exact else "jpeg", quality=85)
    return image(data.getvalue(), alt, width, "png" if exact else "jpeg")


def captioned(content: Html, *caption: object) -> Html:
    return tag("figure", content, tag("figcaption", *caption))


def number(value: float | None, how: str = ".3f") -> str:
    return "–" if value is None or pd.isna(value) else format(value, how).replace("-", "−")


def figure(value: float | None, decimals: int, *, signed: bool = False) -> str:
    """For a difference or its bound, whose side of 0 must show however small it is."""
    return "–" if value is None or pd.isna(value) else amount(value, decimals, signed=signed).replace("-", "−")


def markdown(value: object) -> str:
    text = html.escape(" ".join(publishable(printable(value)).split()), quote=False)
    text = re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)


def frame_table(frame: pd.DataFrame, *, prose: bool = False) -> Html:
    """Its index is the first column."""
    return table([frame.index.name or "", *frame.columns], frame.itertuples(name=None), prose=prose)


def markdown_table(frame: pd.DataFrame) -> str:
    header, *rows = (
        [markdown(cell) for cell in row]
        for row in ([frame.index.name or "", *frame.columns], *frame.itertuples(name=None))
    )
    rule = ["---", *["---:"] * len(frame.columns)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
