"""Read session files, SPMF sequence files and graph files."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from graphmine_stream.datatypes.graph import SiteGraph
from graphmine_stream.datatypes.sessions import Sessions
from graphmine_stream.errors import UserError
from graphmine_stream.io.block_reader import read_blocks
from graphmine_stream.io.file_types import HEAD_BYTES
from graphmine_stream.primitives.array_types import NONE, BoolArray
from graphmine_stream.primitives.string_array import StringArray
from graphmine_stream.serialization.session_tokenizer import tokenize_sessions
from graphmine_stream.serialization.spmf_parser import parse_spmf

type SessionFileFormat = Literal["sessions", "spmf"]

_COLOR_CODE = re.compile(rb"\x1b\[[\d;]*[mK]")
_SAMPLE_SESSION_COUNT = 1000  # inspected for other separators than spaces and tabs
_SEPARATOR = re.compile("[,;|\u00a0→]|[-=]>")
_TRAILING_SEPARATOR = re.compile("(?:[,;|→]|[-=]>|^>)$")
# A request line, a Common Log Format time, a W3C header or a JSON object.
_ACCESS_LOG = re.compile(
    rb'[A-Z]{3} \S+ HTTP/\d|\[\d\d/\w{3}/\d{4}:\d\d|^#Fields: |^\{\s*"[^"]+"\s*:', re.MULTILINE
)


def read_sessions(
    paths: Sequence[Path], file_format: SessionFileFormat, texts: Sequence[bytes] | None = None
) -> tuple[Sessions, StringArray]:
    """Return one session per line of `paths`, and the page names by id.

    Sessions are neither merged nor truncated. Raise `UserError` if a file is not UTF-8 text in
    `file_format`. `texts` has the result of `read_text` for each path, if it was called already.
    """
    texts = texts or [*map(read_text, paths)]
    text = b"\n".join(texts)
    if file_format == "spmf":
        try:
            return parse_spmf(text)
        except UserError:
            _reject_access_logs(paths, texts, file_format)
            raise
    _reject_access_logs(paths, texts, file_format)
    sessions, names = tokenize_sessions(text)
    if sessions.size and _format_line(sessions, names, 0).endswith(" -1 -2"):
        raise UserError("the input is in SPMF's format; use --input spmf")
    _reject_other_separators(sessions, names)
    return sessions, names


def _reject_access_logs(paths: Sequence[Path], texts: Sequence[bytes], file_format: str) -> None:
    for path, text in zip(paths, texts, strict=True):
        if _ACCESS_LOG.search(text, 0, HEAD_BYTES):
            raise UserError(f"{path} is an access log, not {file_format}; omit --input") from None


def _reject_other_separators(sessions: Sessions, names: StringArray) -> None:
    """Raise `UserError` if commas or the like separate the pages. A page may still contain one."""
    sample = sessions.slice_sessions(0, min(sessions.size, _SAMPLE_SESSION_COUNT))
    tokens = names.get_strings(sample.pages)
    gap_count = len(tokens) - sample.size
    separators = _SEPARATOR.findall(" ".join(tokens))
    trailing_tokens = [*filter(_TRAILING_SEPARATOR.search, tokens)]
    pages = set(tokens)
    for token in pages:
        if "\u00a0" in token and not pages.isdisjoint(token.split("\u00a0")):
            raise UserError(
                f"separate pages by spaces or tabs, not no-break spaces; found {token[:80]!r}"
            )
    if len(separators) > gap_count or 4 * len(trailing_tokens) > gap_count:
        example = next(filter(_SEPARATOR.search, tokens), ">")
        raise UserError(
            "separate pages by spaces or tabs, not by commas, semicolons, bars or arrows; "
            f"found {example[:80]!r}"
        )


def read_arcs(path: Path) -> list[tuple[str, str]]:
    """Return the (source, target) page names on each line of a graph file."""
    return decode_arcs(*_read_arc_endpoints(path))


def decode_arcs(endpoints: Sessions, names: StringArray) -> list[tuple[str, str]]:
    """Return the page names of `endpoints`, each session of which is a source and a target."""
    pages = np.array(_list_strings(names), object)[endpoints.pages].tolist()
    return list(zip(pages[::2], pages[1::2], strict=True))


def read_graph(path: Path, names: StringArray) -> SiteGraph:
    """Return the arcs of a graph file between pages in `names`, with the ids of `names`.

    Raise `UserError` if `names` is not empty and no arc connects two of its pages.
    """
    graph = translate_arcs(*_read_arc_endpoints(path), names)
    if names.size and not len(graph.keys):
        raise UserError(f"no arc of {path} joins two pages of the sessions; do the names agree?")
    return graph


def translate_arcs(endpoints: Sessions, arc_names: StringArray, names: StringArray) -> SiteGraph:
    """Return the arcs between pages in `names`, with the ids of `names`.

    Each session of `endpoints` is a source and a target, as ids into `arc_names`.
    """
    id_by_name = {name: page for page, name in enumerate(_list_strings(names))}
    id_map = np.array([id_by_name.get(name, NONE) for name in _list_strings(arc_names)], np.int32)
    sources, targets = id_map[endpoints.pages[::2]], id_map[endpoints.pages[1::2]]
    is_known = (sources != NONE) & (targets != NONE)
    return SiteGraph.from_arcs(sources[is_known], targets[is_known])


def _read_arc_endpoints(path: Path) -> tuple[Sessions, StringArray]:
    """Tokenize a graph file, and require two tokens on each line."""
    endpoints, names = tokenize_sessions(read_text(path))
    requirement = f"{path}: an arc is two pages, separated by spaces or tabs"
    _reject_invalid_lines(endpoints, names, endpoints.lengths != 2, requirement)
    return endpoints, names


def read_file(path: Path) -> bytes:
    """Return the whole decompressed file."""
    return b"".join(read_blocks(path, max_line_bytes=-1))


def read_text(path: Path) -> bytes:
    """Return the whole decompressed file, which must be UTF-8, in NFC and without color codes."""
    text = read_file(path)
    if b"\0" in text:
        raise UserError(f"{path} is binary or UTF-16; save it as UTF-8 text")
    text = text if text.isascii() else _normalize_unicode(text, path)
    return _COLOR_CODE.sub(b"", text) if b"\x1b" in text else text


def _normalize_unicode(text: bytes, path: Path) -> bytes:
    """Return `text` in NFC, since macOS saves an accent as a separate character."""
    try:
        return unicodedata.normalize("NFC", text.decode()).encode()
    except UnicodeDecodeError as error:
        line_number = text.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line_number}: this is not UTF-8; save the file as UTF-8 text"
        ) from None


def _reject_invalid_lines(
    tokens: Sessions, names: StringArray, is_invalid: BoolArray, requirement: str
) -> None:
    """Raise `UserError` with `requirement` and the first line for which `is_invalid` is set."""
    if is_invalid.any():
        line = _format_line(tokens, names, int(is_invalid.argmax()))
        raise UserError(f"{requirement}; found {line[:80]!r}")


def _format_line(tokens: Sessions, names: StringArray, line_index: int) -> str:
    return " ".join(names.get_strings(tokens.slice_sessions(line_index, line_index + 1).pages))


def _list_strings(names: StringArray) -> list[str]:
    return names.get_strings(np.arange(names.size))
