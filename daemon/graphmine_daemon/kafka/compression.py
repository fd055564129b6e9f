"""Decompresses a record batch in chunks, so that memory does not depend on its total size."""

import io
import struct
from collections.abc import Callable, Iterator
from compression import zstd

import cramjam
from zlib_ng import gzip_ng

CHUNK_BYTES = 1 << 20

type Chunks = Iterator[bytes | memoryview]

_XERIAL_MAGIC = b"\x82SNAPPY\0"
_XERIAL_HEADER_BYTES = 16
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_LZ4_CONTENT_SIZE_FLAG, _LZ4_BLOCK_CHECKSUM_FLAG = 0x08, 0x10
_LZ4_UNCOMPRESSED_FLAG = 1 << 31


def decompress_chunks(codec: int, data: memoryview) -> Chunks:
    """Yield the decompressed `data`; `codec` is the low three bits of a batch's attributes.

    A chunk has at most CHUNK_BYTES, or is one block of snappy or LZ4, or is the uncompressed
    `data`. Each codec raises its own exception type for invalid data.
    """
    if codec >= len(_DECOMPRESSORS):
        raise ValueError(f"unknown compression codec {codec}")
    return _DECOMPRESSORS[codec](data)


def _yield_uncompressed(data: memoryview) -> Chunks:
    yield data


def _decompress_gzip(data: memoryview) -> Chunks:
    with gzip_ng.open(io.BytesIO(data)) as file:  # type: ignore[no-untyped-call]
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _decompress_snappy(data: memoryview) -> Chunks:
    """Java producers write xerial's sequence of blocks, and librdkafka writes a single block."""
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield memoryview(cramjam.snappy.decompress_raw(data))
        return
    position = _XERIAL_HEADER_BYTES
    while position < len(data):
        (size,) = struct.unpack_from(">I", data, position)
        position += 4 + size
        yield memoryview(cramjam.snappy.decompress_raw(data[position - size : position]))


def _decompress_lz4(data: memoryview) -> Chunks:
    """Decode the frame's blocks, which Kafka requires to be independent, one by one.

    cramjam's frame decoder has no output limit, and rejects the wrong header checksum that
    message format 0 prescribes. The batch's own checksum makes the frame's redundant.
    """
    magic, flags, descriptor = struct.unpack_from("4sBB", data)
    if magic != _LZ4_MAGIC:
        raise ValueError("not an LZ4 frame")
    max_block_bytes = 256 << 2 * (descriptor >> 4 & 7)
    position = 15 if flags & _LZ4_CONTENT_SIZE_FLAG else 7
    while block_header := struct.unpack_from("<I", data, position)[0]:
        size = block_header & ~_LZ4_UNCOMPRESSED_FLAG
        block = data[position + 4 : position + 4 + size]
        position += size + (8 if flags & _LZ4_BLOCK_CHECKSUM_FLAG else 4)
        if not block_header & _LZ4_UNCOMPRESSED_FLAG:
            output = memoryview(bytearray(max_block_bytes))
            block = output[: cramjam.lz4.decompress_block_into(block, output, max_block_bytes)]
        yield block


def _decompress_zstd(data: bytes | memoryview) -> Chunks:
    while data:  # once for each frame
        decompressor = zstd.ZstdDecompressor()
        yield decompressor.decompress(data, CHUNK_BYTES)
        while not (decompressor.eof or decompressor.needs_input):
            yield decompressor.decompress(b"", CHUNK_BYTES)
        if not decompressor.eof:
            raise EOFError("the zstd frame is incomplete")
        data = decompressor.unused_data


_DECOMPRESSORS: tuple[Callable[[memoryview], Chunks], ...] = (
    _yield_uncompressed,
    _decompress_gzip,
    _decompress_snappy,
    _decompress_lz4,
    _decompress_zstd,
)
