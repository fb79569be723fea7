"""One-file HTML pages that need no server or network, in one style.

Python hands over data, and scripts make elements of it, so no text is ever read as markup.

For headings, tables, heat maps and plots, no script is needed:

    document("Position bias", [
        Heading("Accuracy"),
        "A paragraph.",
        Table(["Model", "Start", "End"], [["a", 0.9, Estimate(0.5, 0.4, 0.6)]], heat=(0, 1)),
        Chart("By position", "Position", "Accuracy", [Curve("a", [1, 2], [0.9, 0.5], [0.8, 0.4], [1.0, 0.6])]),
    ])

A page that does more brings its own script to `page`. It finds its data in `DATA`, fills `MAIN`, and can use `h`,
`table`, `plot` and the rest of static/kit.js and static/plot.js, and the classes of static/kit.css.
"""

import base64
import hashlib
import html
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic_core import to_json

_STATIC = Path(__file__).with_name("static")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Estimate:
    """A table's cell with an interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Table:
    """Sortable by any column."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | float | Estimate | None]]
    decimals: int = 3
    """For floats and estimates. Give a count as a string to have it shown as it is; it still sorts as a number."""
    heat: tuple[float, float] | None = None
    """Makes it a heat map, with these values at the pale and the dark end."""


@dataclass(frozen=True)
class Curve:
    name: str
    x: Sequence[float]
    y: Sequence[float | None]
    low: Sequence[float | None] | None = None
    high: Sequence[float | None] | None = None
    """With `low`, an interval, drawn as a band."""
    style: Literal["line", "points", "expected"] = "line"


@dataclass(frozen=True)
class Chart:
    """Charts that follow one another are set side by side."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Curve]
    y_range: tuple[float, float] | None = None


Block = str | Heading | Table | Chart


def document(title: str, blocks: Sequence[Block]) -> str:
    """The HTML of a page that shows the blocks in order. A string is a paragraph."""
    described = [
        {"kind": "Paragraph", "text": block}
        if isinstance(block, str)
        else {"kind": type(block).__name__} | asdict(block)
        for block in blocks
    ]
    return page(title, described, static("document.js"))


def page(title: str, data: object, script: str, style: str = "", *, loads_scripts: bool = False) -> str:
    """The HTML of a page that runs `script` on `data`, which is anything that pydantic can write as JSON.

    `script` and `style` are our own code, never users' text. The page may show pictures and videos from disk (see
    `fileUrl` in kit.js) or from `data:` URLs, and with `loads_scripts` run script files. It can reach no network.
    """
    script, style = static("kit.js", "plot.js") + script, static("kit.css") + style
    local = "'self' file:"
    policy = (
        f"default-src 'none'; script-src {_pinned(script)}{f' {local}' * loads_scripts}; style-src {_pinned(style)}; "
        f"img-src {local} data:; media-src {local} data: blob:; base-uri 'none'; form-action 'none'"
    )
    payload = to_json(data, inf_nan_mode="null").decode().replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<main><noscript>This page needs JavaScript.</noscript></main>
<script type="application/json" id="data">{payload}</script>
<script>{script}</script>
</body>
</html>
"""


def static(*names: str) -> str:
    """The text of files in this package's `static` folder, one after another."""
    return "".join((_STATIC / name).read_text("utf-8") for name in names)


def _pinned(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
