"""The pieces of a self-contained HTML page. Every piece escapes the text that it is given."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from driftsplit._extras import require
from driftsplit._typing import FilePath
from driftsplit.display.base import NARROW, Display

_SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": ""}
# matplotlib's settings are global, so two threads would restore each other's.
_DRAWING = threading.Lock()
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body{font:16px/1.55 system-ui,sans-serif;color:#24292f;background:#fff;max-width:960px;
margin:2.5em auto;padding:0 1.2em;overflow-wrap:anywhere}
header{border-left:6px solid var(--verdict);background:#f6f8fa;padding:.9em 1.3em;margin-bottom:2em}
h1{font-size:1.55em;line-height:1.25;margin:0 0 .4em;color:var(--verdict)}
header p{margin:.25em 0}h2{font-size:1.25em;margin:2em 0 .6em;border-bottom:2px solid #e3e7eb}
h3{font-size:1em;margin:1.8em 0 .4em}p{margin:.5em 0}li{margin:.4em 0}
img{max-width:100%;display:block;margin:1.2em 0}
.grid{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr));gap:0 2em}
.grid img{margin:.6em 0}table{border-collapse:collapse;width:100%;font-size:.85em;
table-layout:fixed}
th,td{text-align:left;vertical-align:top;padding:.35em .8em .35em 0;border-bottom:1px solid #e3e7eb;
font-variant-numeric:tabular-nums;overflow-wrap:break-word;max-width:22em}
th{color:#57606a;font-weight:600}td:first-child{min-width:6em}
summary{cursor:pointer;margin:.8em 0;color:#3d6fa8}.note{color:#57606a;font-size:.9em}
@media screen and (max-width:640px){body{margin:1em auto;padding:0 .8em}h1{font-size:1.25em}
img{width:100%}thead{display:none}tr{display:block;border-bottom:1px solid #e3e7eb;padding:.4em 0}
td{display:flex;justify-content:space-between;gap:1em;border:0;padding:0;max-width:none;
text-align:right;overflow-wrap:anywhere}td:first-child{font-weight:600}
td::before{content:attr(data-name);color:#57606a;text-align:left;font-weight:400;flex:none;
max-width:55%}}
@media print{body{font-size:10pt;margin:0;max-width:none;print-color-adjust:exact}
summary{display:none}details::details-content{content-visibility:visible}
h2,h3{break-after:avoid}tr,img,picture{break-inside:avoid}.grid{grid-template-columns:1fr 1fr}}
"""


def tag(name: str, text: object, css_class: str = "") -> str:
    """An element that holds text."""
    attribute = f' class="{css_class}"' if css_class else ""
    return f"<{name}{attribute}>{escape(str(text))}</{name}>"


def numbered(lines: Iterable[str]) -> str:
    """A list of steps."""
    return f"<ol>{''.join(tag('li', line) for line in lines)}</ol>"


def picture(display: Display, *, is_wide: bool = False) -> str:
    """An SVG image, whose text the browser sets. A wide one is drawn again for phones."""
    source, title = _drawn(display, display.size)
    image = f'<img alt="{escape(title)}" src="{source}">'
    if not is_wide:
        return image
    narrow = _drawn(display, (NARROW, display.size[1] + 0.3))[0]
    media = "screen and (max-width:640px)"
    return f'<picture><source media="{media}" srcset="{narrow}">{image}</picture>'


def _drawn(display: Display, size: tuple[float, float]) -> tuple[str, str]:
    svg = io.BytesIO()
    # The page is white, whatever the user's own style.
    plain = require("matplotlib.style").context(["default", _SVG_SETTINGS])
    with _DRAWING, plain, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = require("matplotlib.figure").Figure(figsize=size, layout="constrained")
        title = display.plot(figure.subplots()).ax_.get_title("left")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", title


def table(header: Sequence[str], rows: Iterable[Sequence[object]], shown: int = 10) -> str:
    """A table whose rows beyond the first `shown` are folded away."""
    head = f"<thead><tr>{''.join(tag('th', text) for text in header)}</tr></thead>"
    # On a phone each row is a card, whose cells carry their own headings.
    starts = [f'<td data-name="{escape(text)}">' for text in header]
    lines = []
    for row in rows:
        cells = (
            f"{start}{escape(str(cell))}</td>" for start, cell in zip(starts, row, strict=True)
        )
        lines.append(f"<tr>{''.join(cells)}</tr>")
    first, rest = (
        f"<table>{head}{''.join(part)}</table>" for part in (lines[:shown], lines[shown:])
    )
    if len(lines) <= shown:
        return first
    summary = f"Show {len(lines) - shown:,} more" if shown else f"Show all {len(lines):,}"
    return f"{first if shown else ''}<details><summary>{summary}</summary>{rest}</details>"


def page(
    colour: str, headline: str, lead: list[str], body: list[str], path: FilePath | None
) -> str:
    """The verdict and its plain sentences, then ready pieces of HTML."""
    html = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">{tag("title", headline)}'
        f"<style>:root{{--verdict:{colour}}}{_STYLE}</style></head><body>"
        f"<header>{tag('h1', headline)}{''.join(tag('p', line) for line in lead)}</header>"
        f"{''.join(body)}</body></html>"
    )
    if path is not None:
        Path(path).write_bytes(html.encode(errors="replace"))
    return html
