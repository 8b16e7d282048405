"""Results as MCP messages, each small enough for real clients."""

import base64
import io
from pathlib import Path

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent
from PIL import Image
from pydantic import BaseModel, Field

from benchkit.scoring.pair import Frame, PairScore
from benchkit.scoring.worst import WorstFrames

_INLINE_SIDE = 1568  # Larger pictures are scaled down for the message; the PNG on disk stays whole.
_MOST_BYTES = 9_000_000  # Of a result. The TypeScript SDK drops the connection above 10,485,760.
_LOSSY = " The picture in this message was made a JPEG to fit, so judge artefacts by the PNG file."


class Score(PairScore):
    frames: list[Frame] = Field(default=[], exclude_if=lambda frames: not frames)
    n_frames: int


def of(result: BaseModel, *more: ContentBlock, failed: bool = False) -> CallToolResult:
    content = [TextContent(type="text", text=result.model_dump_json()), *more]
    return CallToolResult(content=content, structured_content=result.model_dump(mode="json"), is_error=failed)


def of_score(scored: PairScore, *, summary: bool) -> CallToolResult:
    brief = Score.model_validate(dict(scored) | {"frames": [], "n_frames": len(scored.frames)})
    if summary:
        return of(brief)
    whole = of(brief.model_copy(update={"frames": scored.frames}))
    if len(whole.model_dump_json()) <= _MOST_BYTES:
        return whole
    why = "The frames are left out, being too many for one message. `benchkit score --json` prints them all."
    return of(brief.model_copy(update={"warnings": [*brief.warnings, why]}))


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
    pictures, frames = [_inline(frame.png, room) for frame in found.frames], []
    for frame, picture in zip(found.frames, pictures, strict=True):
        caveat = "" if picture.mime_type == "image/png" else _LOSSY
        frames.append(frame.model_copy(update={"description": frame.description + caveat}))
    return of(found.model_copy(update={"frames": frames}), *pictures)
