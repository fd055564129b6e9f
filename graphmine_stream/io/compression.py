"""The compression formats that commands and the daemon read."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import Any, NamedTuple

from zlib_ng import gzip_ng, zlib_ng


class CorruptFileError(Exception):
    """A compressed file is truncated or invalid. The bytes that were already read are valid."""


class _Codec(NamedTuple):
    suffix: str
    signature: bytes  # a regular expression for the start of the file
    open_file: Callable[[Any], io.BufferedIOBase]  # takes a path or a binary file object


_CODECS = (
    _Codec(".gz", rb"\x1f\x8b", gzip.open),
    _Codec(".bz2", rb"BZh[1-9]", bz2.BZ2File),
    _Codec(".xz", rb"\xfd7zXZ\0", lzma.LZMAFile),
    # The second alternative is a skippable frame, with which pzstd starts its output.
    _Codec(".zst", rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18", zstd.ZstdFile),
)
_CODEC_ERRORS: Any = EOFError, OSError, zlib.error, zlib_ng.error, lzma.LZMAError, zstd.ZstdError
# zlib-ng is four times as fast, but discards the readable end of a truncated file, which the
# daemon needs. A command refuses such a file.
_COMMAND_CODECS = (_CODECS[0]._replace(open_file=gzip_ng.open), *_CODECS[1:])
COMPRESSED_SUFFIXES = tuple(codec.suffix for codec in _CODECS)


def open_by_suffix(path: Path) -> io.FileIO | io.BufferedIOBase:
    """Open `path` for reading, with decompression if its suffix is in `COMPRESSED_SUFFIXES`."""
    for codec in _CODECS:
        if path.suffix == codec.suffix:
            return codec.open_file(path)
    return io.FileIO(path)


def open_by_signature(file: io.BufferedReader) -> io.BufferedIOBase:
    """Return `file`, wrapped in a decompressor if its first bytes are a codec's signature."""
    head = file.peek()
    for codec in _COMMAND_CODECS:
        if re.match(codec.signature, head):
            return codec.open_file(file)
    return file


@contextlib.contextmanager
def translate_codec_errors() -> Iterator[None]:
    """Raise `CorruptFileError` in place of each codec's own error for invalid data."""
    try:
        yield
    except _CODEC_ERRORS as error:
        if isinstance(error, OSError) and error.errno:  # gzip and bz2 raise it without an errno
            raise
        raise CorruptFileError(str(error)) from error


def read_until_truncation(file: Any, size: int) -> bytes:
    """Read up to `size` decompressed bytes.

    A truncated file returns the bytes that it has, and raises `EOFError` on the next call.
    """
    data = bytearray(file.read1(size))
    with contextlib.suppress(EOFError):
        while len(data) < size and (chunk := file.read1(size - len(data))):
            data += chunk
    return bytes(data)
