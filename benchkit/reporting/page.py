"""Executed notebooks as one HTML file that loads nothing and runs nothing.

All prose, tables, figures and printed text are shown, and no code. Tags on a cell change that: see docs/notebooks.md.
"""

import base64
import functools
import html
import json
import mimetypes
import re
import urllib.parse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mistune

from benchkit.reporting.blocks import Blocks, template
from benchkit.system import shipped
from benchkit.system.privacy import publishable
from benchkit.wording import without_colours

Cell = Any  # A cell or an output of nbformat's

_NARROW = 520  # Pixels. Two such figures fit side by side.
_MARKDOWN: Any = mistune.create_markdown(escape=False, plugins=["table", "strikethrough", "footnotes", "math"])
# The page runs nothing that could set a formula, so it stays as it was typed.
_MARKDOWN.renderer.register("inline_math", lambda _, text: f"${html.escape(text)}$")
_MARKDOWN.renderer.register("block_math", lambda _, text: f"<pre>{html.escape(text)}</pre>")
_ACTIVE = re.compile(
    r"<(script|iframe|object|style(?= scoped))\b.*?</\1\s*>|<(link|embed|meta|base)\b[^>]*>", re.S | re.I
)
_EMPTY = re.compile(r'<tbody>\s*</tbody>|class="benchkit[^>]*>\s*</div>')  # A table with no rows, or no blocks
# What the last line of a cell leaves when it draws: <Axes: ...>, [<Line2D ...>], Text(0.5, ...), (0.0, 1.0) and so on.
_LEFT_OVER = re.compile(r"(array\()?[\[(\s]*(<.*>|Text\(.*)[\])\s,]*(dtype=object\))?", re.S)
# The text of a page or an SVG figure, and the attributes that may hold a path.
_WORDS = re.compile(r"""<style\b.*?</style>|((?<=>)[^<]+|(?<=alt=")[^"]*|(?<=href=")(?:/|file:)[^"]*)""", re.S)


def _published(markup: str) -> str:
    def words(found: re.Match[str]) -> str:
        text = html.unescape(found[1] or "")
        return found[0] if (changed := publishable(text)) == text else html.escape(changed)

    return _WORDS.sub(words, markup)


def _embedded(markup: str, cell: Cell, folder: Path) -> str:
    """With the pictures that it links to inside it. One that is on a network is named instead."""

    def embed(found: re.Match[str]) -> str:
        address = urllib.parse.unquote(html.unescape(found[2]))
        attached = cell.get("attachments", {}).get(address.removeprefix("attachment:"), {})
        kind, data = next(iter(attached.items()), (mimetypes.guess_type(address)[0] or "", None))
        if address.startswith("data:"):
            return found[0]
        if data is None and kind.startswith("image/") and (folder / address).is_file():
            data = base64.b64encode((folder / address).read_bytes()).decode()
        if data is None:
            return f"<em>[The picture {html.escape(address)} is not in this file.]</em>"
        return f"{found[1]}data:{kind};base64,{data}{found[3]}"

    return re.sub(r"""(<img\b[^>]*?\bsrc=["'])([^"']*)(["'][^>]*>)""", embed, _ACTIVE.sub("", markup))


def _figure(output: Cell, kind: str, heading: str) -> str:
    data = output.data[kind]
    width = output.get("metadata", {}).get(kind, {}).get("width", 0)
    if kind == "image/svg+xml":
        stated = re.search(r'<svg[^>]*? width="([\d.]+)pt"', data)
        width = round(float(stated[1]) * 94 / 72) if stated else 0
        data = base64.b64encode(_published(data).encode()).decode()
    size = f' width="{width}" style="--width:{width}px"' if width else ""
    image = f'<img src="data:{kind};base64,{"".join(data.split())}" alt="Figure: {html.escape(heading)}"{size}>'
    return f'<div class="figure{" narrow" if 0 < width <= _NARROW else ""}">{image}</div>'


def _outputs(cell: Cell, heading: str, folder: Path) -> Iterator[str]:
    has_figure = any(kind.startswith("image/") for output in cell.outputs for kind in output.get("data", {}))
    for output in cell.outputs:
        data = output.get("data", {})
        picture = next((kind for kind in ("image/svg+xml", "image/png", "image/jpeg") if kind in data), None)
        markup = data.get("text/html") or _MARKDOWN(data.get("text/markdown", ""))
        text = output.text if output.get("name") == "stdout" else ""  # stderr holds progress and warnings.
        if "application/vnd.jupyter.widget-view+json" in data:
            continue  # It would be dead without its kernel.
        if picture:
            yield _figure(output, picture, heading)
        elif markup and not _EMPTY.search(markup):
            yield f'<div class="output">{_embedded(markup, cell, folder)}</div>'
        elif not markup and not has_figure and not _LEFT_OVER.fullmatch(data.get("text/plain", "")):
            text += data.get("text/plain", "")
        if text:
            yield f"<pre>{html.escape(without_colours(text).strip())}</pre>"


def _paragraphs(text: str) -> list[str]:
    return re.split(r"\n\s*\n", text.strip())


@functools.cache
def _shipped_paragraphs() -> set[str]:
    cells = [cell for path in shipped.notebooks() for cell in json.loads(path.read_bytes())["cells"]]
    return {paragraph for cell in cells for paragraph in _paragraphs("".join(cell["source"]))}


@dataclass
class Section:
    """It has something to say if one of its cells shows an output, or holds prose of the user's own."""

    heading: str = ""
    parts: list[str] = field(default_factory=list)
    has_content: bool = False


def sections(cells: Sequence[Cell], folder: Path) -> list[Section]:
    """Those of a notebook that was run in `folder`, without any that has nothing to say."""
    found = [Section()]
    for cell in cells:
        tags = cell.metadata.get("tags", ())
        if "notebook-only" in tags or cell.cell_type == "raw":
            continue
        if cell.cell_type == "code":
            parts = list(_outputs(cell, found[-1].heading, folder))
            has_content = bool(parts)
        else:
            paragraphs = _paragraphs(cell.source)
            own = [text for text in paragraphs if text not in _shipped_paragraphs()]
            if "guide" in tags:  # Its heading stays only with prose of the user's.
                paragraphs = [text for text in paragraphs if text in own or (own and text.startswith("#"))]
            prose = "\n\n".join(paragraphs)
            if heading := re.search(r"^##? (.*)", prose, re.M):
                found.append(Section(heading[1]))
            parts = [f'<div class="prose">{_embedded(_MARKDOWN(prose), cell, folder)}</div>'] if prose else []
            has_content = any(own)
        found[-1].parts += parts
        found[-1].has_content |= has_content
    return [section for section in found if section.has_content]


def render(opening: Blocks, middle: Sequence[Section], small_print: Blocks, reproduce: Blocks) -> str:
    """The title is the first block of the opening."""
    parts = {"opening": opening.html(), "small_print": small_print.html(), "reproduce": reproduce.html()}
    return _published(template("report.html.j2").render(title=opening[0].text, sections=middle, **parts))
