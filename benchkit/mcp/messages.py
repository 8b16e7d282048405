"""Results as MCP messages, each small enough for real clients."""

import base64
import io
from pathlib import Path
from typing import Any

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent
from PIL import Image
from pydantic import BaseModel, create_model

from benchkit.schema import BACKENDS, optional
from benchkit.scoring.models import Resolution
from benchkit.scoring.pair import Frame, PairScore
from benchkit.scoring.worst import WorstFrames

_INLINE_SIDE = 1568  # Larger pictures are scaled down for the message; the PNG on disk stays whole.
_MOST_BYTES = 9_000_000  # Of a result. The TypeScript SDK drops the connection above 10,485,760.

_booleans: dict[str, Any] = dict.fromkeys(BACKENDS[1:], bool)
Backends = create_model("Backends", **_booleans)


class ListedModel(BaseModel):
    name: str
    resolution: Resolution | None
    # The fork's server lists files. These models are built into libvmaf, and have none.
    path: None = None
    format: str = "built-in"
    size_bytes: None = None


class Models(BaseModel):
    models: list[ListedModel]


class Score(PairScore):
    frames: list[Frame] = optional([])
    n_frames: int


def of(result: BaseModel, *more: ContentBlock, failed: bool = False) -> CallToolResult:
    content = [TextContent(type="text", text=result.model_dump_json()), *more]
    return CallToolResult(content=content, structured_content=result.model_dump(mode="json"), is_error=failed)


def of_score(scored: PairScore, *, summary: bool) -> CallToolResult:
    answer = Score(**dict(scored), n_frames=len(scored.frames))
    if not summary:
        if len((whole := of(answer)).model_dump_json()) <= _MOST_BYTES:
            return whole
        answer.warnings.append(
            "The frames are left out, being too many for one message. `benchkit score --json` prints them all."
        )
    answer.frames.clear()
    return of(answer)


def _inline(png: Path, most_bytes: int) -> ImageContent:
    """As PNG if that fits, else as a JPEG that is small enough."""
    side, kind = _INLINE_SIDE, "png"
    with Image.open(png) as image:
        while True:
            data = io.BytesIO()
            image.thumbnail((side, side))
            image.save(data, kind, quality=90)
            encoded = base64.b64encode(data.getvalue()).decode()
            if len(encoded) <= most_bytes:
                return ImageContent(type="image", data=encoded, mime_type=f"image/{kind}")
            if kind == "jpeg":
                side = int(0.8 * max(image.size))
            kind = "jpeg"


def of_worst_frames(found: WorstFrames) -> CallToolResult:
    room = (_MOST_BYTES - 500_000) // len(found.frames)  # The rest is for the text.
    pictures = [_inline(frame.png, room) for frame in found.frames]
    if any(picture.mime_type != "image/png" for picture in pictures):
        found.warnings.append("Pictures in this message were made JPEGs to fit, so judge artefacts by the PNG files.")
    return of(found, *pictures)
