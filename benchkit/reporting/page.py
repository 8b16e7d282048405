"""Executed notebooks as one HTML file that loads nothing and runs nothing.

All prose, tables, figures and printed text are shown, and no code. Tags on a cell change that: see docs/notebooks.md.
"""

import base64
import html
import mimetypes
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import mistune

from benchkit.system.privacy import publishable
from benchkit.wording import without_colours

Cell = Any  # A cell or an output of nbformat's

_HERE = Path(__file__).parent
_MARKDOWN = mistune.create_markdown(escape=False, plugins=["table", "strikethrough", "footnotes"])
_STYLE = re.compile(r"<style>\.benchkit li.*?</style>|<style scoped>.*?</style>", re.S)
_ACTIVE = re.compile(r"<(script|iframe|object)\b.*?</\1\s*>|<(link|embed|meta|base)\b[^>]*>", re.S | re.I)
# What the last line of a cell leaves when it draws: <Axes: ...>, [<Line2D ...>], Text(0.5, ...), (0.0, 1.0) and so on.
_LEFT_OVER = re.compile(r"(array\()?[\[(\s]*(<.*>|Text\(.*)[\])\s,]*(dtype=object\))?", re.S)
# The text of a page or an SVG figure, and the attributes that may hold a path.
_WORDS = re.compile(r"""<style\b.*?</style>|((?<=>)[^<]+|(?<=alt=")[^"]*|(?<=href=")(?:/|file:)[^"]*)""", re.S)


def _published(markup: str) -> str:
    def words(found: re.Match[str]) -> str:
        text = html.unescape(found[1] or "")
        return found[0] if (changed := publishable(text)) == text else html.escape(changed)

    return _WORDS.sub(words, markup)


def _tags(cell: Cell) -> list[str]:
    return cell.metadata.get("tags", [])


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
    if kind == "image/svg+xml":
        stated = re.search(r'<svg[^>]*? width="([\d.]+)pt"', data)
        width = round(float(stated[1]) * 94 / 72) if stated else None
        data = base64.b64encode(_published(data).encode()).decode()
    else:
        own = int.from_bytes(base64.b64decode(data[:32])[16:20]) if kind == "image/png" else None
        width = output.get("metadata", {}).get(kind, {}).get("width", own)
    size = f' width="{int(width)}" style="--width:{int(width)}px"' if width else ""
    source = f"data:{kind};base64,{''.join(data.split())}"
    return f'<div class="figure"><img src="{source}" alt="Figure: {html.escape(heading)}"{size}></div>'


def _text(text: str) -> str:
    return f"<pre>{html.escape(without_colours(text).strip())}</pre>"


def _outputs(cell: Cell, heading: str, folder: Path) -> Iterator[str]:
    has_figure = any(kind.startswith("image/") for output in cell.outputs for kind in output.get("data", {}))
    for output in cell.outputs:
        data = output.get("data", {})
        picture = next((kind for kind in ("image/svg+xml", "image/png", "image/jpeg") if kind in data), None)
        if output.get("name") == "stdout":  # stderr holds progress and warnings.
            yield _text(output.text)
        elif "application/vnd.jupyter.widget-view+json" in data:
            continue  # It would be dead without its kernel.
        elif picture:
            yield _figure(output, picture, heading)
        elif "text/html" in data or "text/markdown" in data:
            markup = data.get("text/html") or str(_MARKDOWN(data["text/markdown"]))
            yield f'<div class="output">{_embedded(_STYLE.sub("", markup), cell, folder)}</div>'
        elif "text/plain" in data and not has_figure and not _LEFT_OVER.fullmatch(data["text/plain"]):
            yield _text(data["text/plain"])


def _is_nothing(parts: list[str]) -> bool:
    return all(re.fullmatch(r'(<div [^>]*>)+<p class="nothing">[^<]*</p>(</div>)+', part) for part in parts)


def _parts(cells: list[Cell], folder: Path) -> Iterator[str]:
    heading, held, follows_held = "", None, False
    for cell in cells:
        if cell.cell_type == "markdown":
            heading = next(iter(re.findall(r"^#+ (.*)", cell.source, re.M)), heading)
            prose = f"<section>{_embedded(str(_MARKDOWN(cell.source)), cell, folder)}</section>"
            if "if-output" in _tags(cell):
                held, follows_held = prose, True
                continue
            # A paragraph that a user put straight under a section's opening belongs to that section.
            yield from filter(None, [held if follows_held else None, prose])
            held = None
        elif cell.cell_type == "code":
            follows_held = False
            if not _is_nothing(shown := list(_outputs(cell, heading, folder))):
                yield from filter(None, [held, *shown])
                held = None


def _shown(notebook: Cell) -> list[Cell]:
    """A notebook that tags some cells `report`, as the first release's did, shows only those."""
    cells = [cell for cell in notebook.cells if "notebook-only" not in _tags(cell)]
    return [cell for cell in cells if "report" in _tags(cell)] or cells


def render(analysis: Cell, others: list[Cell], title: str, folder: Path) -> str:
    """The analysis, with the other notebooks put before its cell tagged `closing`. They were run in `folder`."""
    cells = [cell for cell in analysis.cells if "notebook-only" not in _tags(cell)]
    closing = next((n for n, cell in enumerate(cells) if "closing" in _tags(cell)), len(cells))
    cells[closing:closing] = [cell for other in others for cell in _shown(other)]
    template = jinja2.Environment(autoescape=True).from_string((_HERE / "report.html.j2").read_text("utf-8"))
    sections_style = f"<style>{(_HERE / 'sections.css').read_text('utf-8')}</style>"
    return _published(template.render(title=title, sections_style=sections_style, parts=_parts(cells, folder)))
