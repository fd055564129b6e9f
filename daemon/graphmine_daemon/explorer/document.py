"""Assembles the explorer's HTML document, with its style sheet and scripts inline."""

import base64
import hashlib
import re
from importlib.metadata import distribution
from pathlib import Path

import msgspec

from graphmine_daemon.explorer.report import ReportContext, build_report
from graphmine_stream.mining.pattern_set import PatternSet
from graphmine_stream.windowing.views import WindowView

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_SHARED_SCRIPTS = ("common", "names", "address", "panels", "table", "filter", "report", "diagram")
# Each has an .html and a .js file in static/views/. The tabs are in this order.
_PANEL_NAMES = (
    "flow",
    "patterns",
    "funnel",
    "goals",
    "pages",
    "links",
    "compare",
    "hints",
    "prefetching",
)


def get_plotly_path() -> Path:
    """Return the path of plotly.js in the installed `plotly` package."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def render_live_page() -> bytes:
    """Return the page that the daemon serves. It loads plotly.js and its data from the daemon."""
    return _render_document(None, b"", plotly_source="'self'", connect_source="'self'")


def render_report(
    patterns: PatternSet, window: WindowView | None, context: ReportContext | None = None
) -> bytes:
    """Return a standalone page that embeds its data and plotly.js and makes no requests.

    No privacy threshold is applied. Without a `window`, as for a sessions file, the report has
    only the patterns.
    """
    report = build_report(patterns, window, context or ReportContext())
    plotly_script = get_plotly_path().read_bytes().replace(b"\r\n", b"\n")
    return _render_document(
        report,
        b"<script>%b</script>" % plotly_script,
        plotly_source=_hash_script(plotly_script),
        connect_source="'none'",
    )


def _render_document(
    report: object, plotly_tag: bytes, plotly_source: str, connect_source: str
) -> bytes:
    """Fill in index.html. The `_source` parameters are Content-Security-Policy sources."""
    shared_scripts = [_read_static_file(f"{name}.js") for name in _SHARED_SCRIPTS]
    # A block keeps the names of each panel's script private.
    panel_scripts = [b"{\n%b}" % _read_static_file(f"views/{name}.js") for name in _PANEL_NAMES]
    script = b"\n".join([*shared_scripts, *panel_scripts, _read_static_file("main.js")])
    # Plotly creates style elements at run time, so style-src cannot be a hash.
    policy = (
        f"default-src 'none'; script-src {_hash_script(script)} {plotly_source}; "
        f"style-src 'unsafe-inline'; connect-src {connect_source}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    values = {
        b"policy": policy.encode(),
        b"style": _read_static_file("explorer.css"),
        b"views": b"".join(_read_static_file(f"views/{name}.html") for name in _PANEL_NAMES),
        # "<" is escaped so that a page name cannot close the script element.
        b"report": msgspec.json.encode(report).replace(b"<", b"\\u003c"),
        b"script": script,
        b"plotly_tag": plotly_tag,
    }
    return re.sub(rb"\$(\w+)", lambda match: values[match[1]], _read_static_file("index.html"))


def _read_static_file(name: str) -> bytes:
    """Line ends become LF, as a browser converts them before it checks a script's hash."""
    return (_STATIC_DIRECTORY / name).read_text("utf-8").encode()


def _hash_script(script: bytes) -> str:
    """Return the Content-Security-Policy hash source that allows the inline `script`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"
