"""What a report says, as a list of blocks, and its three forms: HTML, Markdown and text. Users' text stays text."""

import functools
import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from benchkit.system.privacy import publishable
from benchkit.wording import fixed_width, printable

Kind = Literal[
    "title", "heading", "text", "note", "headline", "check", "care", "details", "code", "thumbnails", "closeups"
]
# They differ in shape and in words, so they need no colour.
MARKS = {"pass": "✓ PASS", "fail": "✗ FAIL", "undecided": "? UNDECIDED"}


@dataclass(frozen=True)
class Block:
    """`text` comes first, then `items` as a list, then the `table`, whose index is its first column.

    `outcome` is that of a check, or the worst of them for a headline. `pictures` are data addresses, by caption.
    """

    kind: Kind
    text: str = ""
    items: Sequence[str] = ()
    table: Any = None
    outcome: str = ""
    pictures: Mapping[str, str] = field(default_factory=dict)

    @property
    def mark(self) -> str:
        return MARKS[self.outcome] if self.kind == "check" else ""

    @property
    def rows(self) -> list[list[str]]:
        """The table's header, then its rows."""
        if self.table is None or self.table.empty:
            return []
        rows = [(self.table.index.name or "", *self.table.columns), *self.table.itertuples(name=None)]
        return [[", ".join(cell) if isinstance(cell, tuple) else str(cell) for cell in row] for row in rows]


@functools.cache
def template(name: str) -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(name)


def escaped(value: object) -> str:
    """As Markdown text."""
    text = html.escape(" ".join(publishable(printable(value)).split()), quote=False)
    text = re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)


class Blocks(list[Block]):
    def html(self) -> str:
        return printable(template("blocks.html.j2").render(blocks=self))

    def _repr_html_(self) -> str:
        """JupyterLab needs the style with each output. The report has it once."""
        return f"<style scoped>{template('blocks.css').render()}</style>{self.html()}"

    def markdown(self) -> str:
        forms = {"title": "## {}", "heading": "### {}", "headline": "**{}**", "care": "**{}**", "check": "**{1}** {0}"}
        parts = []
        for block in self:
            if block.kind == "code":
                fence = "`" * (3 + block.text.count("`"))
                parts.append(f"{fence}sh\n{block.text}\n{fence}")
            elif block.text:
                parts.append(forms.get(block.kind, "{}").format(escaped(block.text), block.mark))
            parts.append("\n".join(f"- {escaped(item)}" for item in block.items))
            if rows := [list(map(escaped, row)) for row in block.rows]:
                rows.insert(1, ["---", *["---:"] * (len(rows[0]) - 1)])
                parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        return "\n\n".join(filter(None, parts)) + "\n"

    def __repr__(self) -> str:
        """As plain text."""
        lines: list[str] = []
        for block in self:
            lines += filter(None, [f"{block.mark} {block.text}".strip(), *(f"  - {item}" for item in block.items)])
            if block.rows:
                lines += ["", fixed_width(block.rows)]
        return "\n".join(lines)
