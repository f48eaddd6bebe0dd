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
from driftsplit.display.base import ALARM, Display

_SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": ""}
# matplotlib's settings are global, so two threads would restore each other's.
_DRAWING = threading.Lock()
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body{font:16px/1.55 system-ui,sans-serif;color:#24292f;background:#fff;max-width:960px;
margin:2.5em auto;padding:0 1.2em;overflow-wrap:anywhere}
header{border-left:6px solid var(--verdict);background:#f6f8fa;padding:.9em 1.3em;margin-bottom:2em}
h1{font-size:1.55em;line-height:1.25;margin:0 0 .4em;color:var(--verdict)}
header p{margin:.25em 0}h2{font-size:1.15em;margin:2em 0 .6em}
img{max-width:100%;display:block;margin:1.2em 0}
.grid{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(400px,100%),1fr));gap:0 2em}
.grid img{margin:.6em 0}table{border-collapse:collapse;width:100%;font-size:.9em}
th,td{text-align:left;vertical-align:top;padding:.35em .9em .35em 0;border-bottom:1px solid #e3e7eb}
th{color:#57606a;font-weight:600;white-space:nowrap}td{min-width:6.5em}
summary{cursor:pointer;margin:.8em 0;color:#3d6fa8}.note{color:#57606a;font-size:.9em}
"""


def tag(name: str, text: object, css_class: str = "") -> str:
    """An element that holds text."""
    attribute = f' class="{css_class}"' if css_class else ""
    return f"<{name}{attribute}>{escape(str(text))}</{name}>"


def picture(display: Display) -> str:
    """An SVG image, whose text the browser sets in its own fonts."""
    svg = io.BytesIO()
    # The page is white, whatever the user's own style.
    plain = require("matplotlib.style").context(["default", _SVG_SETTINGS])
    with _DRAWING, plain, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = require("matplotlib.figure").Figure(figsize=display.size, layout="constrained")
        title = display.plot(figure.subplots()).ax_.get_title("left")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    source = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{source}">'


def table(header: Sequence[str], rows: Iterable[Sequence[object]], shown: int = 10) -> str:
    """A table whose rows beyond the first `shown` are folded away."""
    head = "".join(tag("th", text) for text in header)
    lines = [f"<tr>{''.join(tag('td', cell) for cell in row)}</tr>" for row in rows]
    first, rest = (
        f"<table><tr>{head}</tr>{''.join(part)}</table>" for part in (lines[:shown], lines[shown:])
    )
    if len(lines) <= shown:
        return first
    summary = f"Show {len(lines) - shown:,} more" if shown else f"Show all {len(lines):,}"
    return f"{first if shown else ''}<details><summary>{summary}</summary>{rest}</details>"


def page(
    drift: bool, headline: str, lead: list[str], body: list[str], path: FilePath | None
) -> str:
    """The verdict and its plain sentences, then ready pieces of HTML."""
    html = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">{tag("title", headline)}'
        f"<style>:root{{--verdict:{ALARM if drift else '#2c7a4b'}}}{_STYLE}</style></head><body>"
        f"<header>{tag('h1', headline)}{''.join(tag('p', line) for line in lead)}</header>"
        f"{''.join(body)}</body></html>"
    )
    if path is not None:
        Path(path).write_bytes(html.encode(errors="replace"))
    return html
