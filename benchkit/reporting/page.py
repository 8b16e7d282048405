"""Executed notebooks as one HTML file that loads nothing and runs nothing."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from nbformat import NotebookNode

_TEMPLATE = Path(__file__).with_name("report.html.j2")


def _shown(cell: NotebookNode) -> NotebookNode:
    if cell.cell_type == "code":
        # Streams hold progress bars and log lines, and a widget would be dead without its kernel.
        cell.outputs = [output for output in cell.outputs if "text/html" in output.get("data", {})]
    return cell


def _without_empty_sections(cells: list[NotebookNode]) -> Iterator[NotebookNode]:
    starts = [n for n, cell in enumerate(cells) if cell.cell_type == "markdown"]
    for start, end in itertools.pairwise([*starts, len(cells)]):
        shown = [output.data["text/html"] for cell in cells[start + 1 : end] for output in cell.outputs]
        if not all(re.fullmatch(r'<div [^>]*><p class="nothing">[^<]*</p></div>', html) for html in shown):
            yield from cells[start:end]


def render(analysis: NotebookNode, *others: NotebookNode) -> str:
    """The analysis, with the others' cells tagged `report` put before its cell tagged `closing`."""
    cells = [cell for cell in analysis.cells if "notebook-only" not in cell.metadata.get("tags", ())]
    closing = next(n for n, cell in enumerate(cells) if "closing" in cell.metadata.get("tags", ()))
    cells[closing:closing] = [
        cell for other in others for cell in other.cells if "report" in cell.metadata.get("tags", ())
    ]
    page = nbformat.v4.new_notebook(cells=list(_without_empty_sections([_shown(cell) for cell in cells])))
    exporter = HTMLExporter(template_name="basic", raw_template=_TEMPLATE.read_text("utf-8"), exclude_anchor_links=True)
    return exporter.from_notebook_node(page)[0]
