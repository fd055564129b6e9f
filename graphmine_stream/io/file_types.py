"""Names the files that are not UTF-8 text, so that a reader can refuse them with the cause."""

import re
from pathlib import Path

from graphmine_stream.errors import UnsupportedFileError

HEAD_BYTES = 4096
"""How much of a file's start identifies its type. Checkpoints store digests of this many bytes."""

_SAVE_ADVICE = "save it as UTF-8 text"
_UNSUPPORTED_TYPES = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff|([^\0]\0{3}){4}|(\0{3}[^\0]){4}": f"UTF-32; {_SAVE_ADVICE}",
    rb"\xff\xfe|\xfe\xff|([^\0]\0){4}|(\0[^\0]){4}": f"UTF-16; {_SAVE_ADVICE}",
    rb".{257}ustar(\0| {2}\0)": "a tar archive; extract its files, or pipe in `tar -xOf FILE`",
    rb"PK\x03\x04": "a zip archive or a spreadsheet; extract its files, or save it as CSV",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive; extract its files",
    rb"\x04\x22\x4d\x18|\x1f\x9d|\x89LZO|LZIP\x01|\x5d\0\0": (
        "compressed, but not by gzip, bzip2, xz or zstd; decompress it"
    ),
    rb"\x1f\x8b\x08|BZh[1-9]1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd": (
        "compressed twice, or lacks the suffix of its compression; decompress or rename it"
    ),
    rb"PAR1\x15": "a Parquet file; export it as CSV or JSON Lines",
    rb"Obj\x01": "an Avro file; export it as CSV or JSON Lines",
}


def require_text(head: bytes, path: Path) -> None:
    """Raise `UnsupportedFileError` if `head` shows that `path` is an archive or not UTF-8.

    `head` is the file's first `HEAD_BYTES` after decompression.
    """
    for signature, description in _UNSUPPORTED_TYPES.items():
        if re.match(signature, head, re.DOTALL):
            raise UnsupportedFileError(f"{path} is {description}")


def require_line_feeds(head: bytes, path: Path) -> None:
    """Raise `UnsupportedFileError` if the lines of `head`, the start of `path`, end in CR alone."""
    if b"\n" not in head and b"\r" in head.rstrip(b"\r"):
        raise UnsupportedFileError(
            f"the lines of {path} end in CR alone; save it with LF or CRLF line ends"
        )
