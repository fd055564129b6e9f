"""Read a finite access log as lines for the parser, whether it is text, CSV or a JSON document."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

lazy import msgspec

from graphmine_stream.errors import UserError
from graphmine_stream.io.block_reader import ProgressCallback, read_blocks
from graphmine_stream.io.csv_exports import convert_csv_rows, detect_csv_layout
from graphmine_stream.io.file_types import require_line_feeds
from graphmine_stream.parsing.settings import LogSettings

MAX_JSON_DOCUMENT_BYTES = 256 << 20
_CSV_SAMPLE_BYTES = 64 << 10
_OBJECTS_PER_BLOCK = 4096
# An indented object, or an array of objects. A file with an array on each line is JSON Lines.
_JSON_DOCUMENT_START = re.compile(rb'\s*(\{\r?\n\s+"|\[\s*\{(?![^\n]*\n\[))')


def read_log_blocks(
    path: Path, settings: LogSettings, on_progress: ProgressCallback | None = None
) -> Iterator[memoryview]:
    """Yield the blocks of `read_blocks`, with CSV rows and a document's objects as JSON lines.

    No block is empty. Raise `UserError` if the file cannot be read.
    """
    blocks = read_blocks(path, on_progress)
    if not (first_block := next(blocks, None)):
        return
    head, blocks = bytes(first_block[:_CSV_SAMPLE_BYTES]), itertools.chain([first_block], blocks)
    require_line_feeds(head, path)
    if layout := detect_csv_layout(head, settings):
        for index, block in enumerate(blocks):
            yield memoryview(convert_csv_rows(bytes(block), layout, is_file_start=not index))
    elif _JSON_DOCUMENT_START.match(first_block):
        yield from _split_json_document(blocks, path)
    else:
        yield from blocks


def _split_json_document(blocks: Iterable[memoryview], path: Path) -> Iterator[memoryview]:
    """Yield a line for each element of the top-level arrays and for each top-level object."""
    advice = "write one object per line, as `jq -c '.[]'` does"
    document = bytearray()
    for block in blocks:
        document += block
        if len(document) > MAX_JSON_DOCUMENT_BYTES:
            limit = f"{MAX_JSON_DOCUMENT_BYTES >> 20} MiB"
            raise UserError(f"{path} is a JSON array or document of over {limit}; {advice}")
    try:
        if document.lstrip().startswith(b"["):
            arrays = msgspec.json.Decoder(list[msgspec.Raw]).decode_lines(document)
            objects = [*itertools.chain.from_iterable(arrays)]
        else:
            objects = msgspec.json.Decoder(msgspec.Raw).decode_lines(document)
    except msgspec.DecodeError as error:
        raise UserError(f"cannot read {path} as a JSON array ({error}); {advice}") from None
    for group in itertools.batched(objects, _OBJECTS_PER_BLOCK, strict=False):
        yield memoryview(b"".join(msgspec.json.format(item, indent=-1) + b"\n" for item in group))
