"""Read files as complete lines: decompression, byte-order marks and the line length limit.

`read_blocks` reads a finite file once. It does not map the file: that would save at most 5% of
`mine`, and a truncation by logrotate would end the process with SIGBUS. A caller that tails a
growing file uses `frame_lines`, which can resume at a stored offset. Both apply the same rules:

1. The formats of `compression` are decompressed, and those of `file_types` are refused.
2. A UTF-8 byte-order mark at the start of a file is removed.
3. A line longer than `MAX_LINE_BYTES` may be truncated, which bounds memory. It still counts as
   one line, which the log parser rejects as too long.
"""

import codecs
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmine_stream.errors import UserError
from graphmine_stream.io.compression import (
    CorruptFileError,
    open_by_signature,
    translate_codec_errors,
)
from graphmine_stream.io.file_types import HEAD_BYTES, require_text

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 1 << 20
_LINE_TAIL_BYTES = 1 << 16  # spare capacity per block, usually enough to complete its last line

type ProgressCallback = Callable[[float], None]


class FramedLines(NamedTuple):
    """The result of `frame_lines`."""

    lines: bytes  # complete lines, each ending in a newline
    consumed_bytes: int  # the caller prepends the rest of the input to its next call
    in_long_line: bool  # the input ended inside a truncated line, whose remainder is skipped


def get_total_size(paths: Iterable[Path]) -> int:
    """Return the size on disk, in bytes, of the regular files among `paths`."""
    return sum(path.stat().st_size for path in paths if path.is_file())


def is_rereadable(path: Path) -> bool:
    """Return whether `read_blocks` can read `path` twice, unlike standard input or a pipe."""
    return str(path) != "-" and path.is_file()


def frame_lines(
    data: bytes, *, is_file_start: bool, in_long_line: bool, is_file_end: bool = False
) -> FramedLines:
    """Split the complete lines off `data`, the unconsumed bytes of a file.

    `is_file_start` says that `data` starts at offset 0, and `in_long_line` is the previous
    result's. With `is_file_end`, a last line without a newline is complete too. If `data` has no
    newline and exceeds `MAX_LINE_BYTES`, it is returned as one line and the remainder of that
    line is skipped.
    """
    complete_bytes = data.rfind(b"\n") + 1
    is_truncated = not complete_bytes and len(data) > MAX_LINE_BYTES
    consumed_bytes = len(data) if is_truncated or is_file_end else complete_bytes
    lines = data[:consumed_bytes]
    if is_file_start:
        lines = _strip_bom(lines)
    if in_long_line:
        _, newline, lines = lines.partition(b"\n")
        in_long_line = not newline
    if lines and not lines.endswith(b"\n"):
        lines += b"\n"
    return FramedLines(lines, consumed_bytes, in_long_line or is_truncated)


def read_blocks(
    path: Path, on_progress: ProgressCallback | None = None, max_line_bytes: int = MAX_LINE_BYTES
) -> Iterator[memoryview]:
    """Yield `path` ("-" is standard input) in blocks of about `BLOCK_BYTES` that end at line ends.

    Compression is detected from the content. A block's last line may lack its newline.
    `on_progress` receives the number of bytes on disk that each block consumed. A
    `max_line_bytes` of -1 disables truncation. Raise `UserError` if the file cannot be read.
    """
    try:
        source: Any = sys.stdin.buffer if str(path) == "-" else path.open("rb", buffering=0)
        with translate_codec_errors(), io.BufferedReader(source) as raw_file:
            file, offset = open_by_signature(raw_file), 0
            while block := _read_block(file, max_line_bytes):
                if not offset:
                    require_text(bytes(block[:HEAD_BYTES]), path)
                next_offset = raw_file.tell() if raw_file.seekable() else offset + len(block)
                if on_progress:
                    on_progress(next_offset - offset)
                yield block if offset else _strip_bom(block)
                offset = next_offset
    except (OSError, CorruptFileError) as error:
        raise UserError(f"cannot read {path}: {error}") from None


def _strip_bom[Buffer: (bytes, memoryview)](data: Buffer) -> Buffer:
    bom_bytes = len(codecs.BOM_UTF8)
    return data[bom_bytes:] if bytes(data[:bom_bytes]) == codecs.BOM_UTF8 else data


def _read_block(file: io.BufferedIOBase, max_line_bytes: int) -> memoryview:
    """Read `BLOCK_BYTES` and up to `max_line_bytes` more of the last line; skip its remainder."""
    block = np.empty(BLOCK_BYTES + _LINE_TAIL_BYTES, np.uint8)
    size = file.readinto(block.data[:BLOCK_BYTES])
    line_tail = fragment = file.readline(max_line_bytes)
    while fragment and not fragment.endswith(b"\n"):
        fragment = file.readline(max_line_bytes)
    total_size = size + len(line_tail)
    if total_size > len(block):
        block.resize(total_size, refcheck=False)
    block.data[size:total_size] = line_tail
    # A short block is copied, so that many small files do not each hold a whole buffer.
    return block.data[:total_size] if size == BLOCK_BYTES else block[:total_size].copy().data
