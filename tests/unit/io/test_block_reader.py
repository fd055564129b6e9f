"""Decompression, byte-order marks and long lines, for finite and for growing files."""

import bz2
import codecs
import gzip
import io
import lzma
import tarfile
from compression import zstd

import pytest

from graphmine_stream.errors import UserError
from graphmine_stream.io import block_reader
from graphmine_stream.io.block_reader import (
    frame_lines,
    get_total_size,
    read_blocks,
)
from graphmine_stream.io.compression import open_by_suffix

TEXT = b"".join(b"line %d\n" % number for number in range(1_000))
SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\4\0\0\0\0\0\0\0"


def create_tar_archive():
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("access.log"))
    return output.getvalue()


def compress_in_frames(data):
    return SKIPPABLE_FRAME + zstd.compress(data[:100]) + zstd.compress(data[100:])


@pytest.mark.parametrize(
    "compress",
    [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress, compress_in_frames],
)
def test_blocks_are_decompressed_complete_lines_without_bom(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(block_reader, "BLOCK_BYTES", 1_000)
    path, progress = tmp_path / "log", []
    path.write_bytes(compress(codecs.BOM_UTF8 + TEXT))
    blocks = [bytes(block) for block in read_blocks(path, progress.append)]
    assert b"".join(blocks) == TEXT
    assert len(blocks) > 1 and all(block.endswith(b"\n") for block in blocks)
    assert sum(progress) == get_total_size([path, tmp_path, tmp_path / "missing"])


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("log", bytes),
        ("log.gz", gzip.compress),
        ("log.bz2", bz2.compress),
        ("log.xz", lzma.compress),
        ("log.zst", zstd.compress),
    ],
)
def test_suffix_selects_decompressor(tmp_path, name, compress):
    (tmp_path / name).write_bytes(compress(TEXT))
    with open_by_suffix(tmp_path / name) as file:
        assert file.read() == TEXT


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (gzip.compress(TEXT)[:-20], "cannot read"),
        (zstd.compress(TEXT)[:-20], "cannot read"),
        (zstd.compress(TEXT)[:4] + b"\xff" * 50, "cannot read"),
        (bz2.compress(TEXT)[:10] + b"\xff" * 50, "cannot read"),
        (lzma.compress(TEXT)[:-20], "cannot read"),
        (b"\x04\x22\x4d\x18", "not by gzip, bzip2, xz or zstd"),
        (create_tar_archive(), "is a tar archive"),
        (gzip.compress(gzip.compress(b"line\n")), "is compressed twice"),
        (gzip.compress("line\n".encode("utf-16-le")), "is UTF-16"),
        ("line\n".encode("utf-16"), "is UTF-16"),
    ],
    ids=[
        "truncated gzip",
        "truncated zstd",
        "corrupt zstd",
        "corrupt bzip2",
        "truncated xz",
        "lz4",
        "tar.gz",
        "compressed twice",
        "UTF-16 without BOM",
        "UTF-16",
    ],
)
def test_unreadable_file_is_rejected_with_its_path(tmp_path, content, expected_message):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(UserError, match=expected_message) as error:
        list(read_blocks(tmp_path / "log"))
    assert str(tmp_path / "log") in str(error.value)


def test_long_line_is_truncated_and_counts_once_in_both_readers(tmp_path, monkeypatch):
    monkeypatch.setattr(block_reader, "BLOCK_BYTES", 10)
    monkeypatch.setattr(block_reader, "MAX_LINE_BYTES", 20)
    data = codecs.BOM_UTF8 + b"first\n" + b"x" * 200 + b"\nsecond\nlast"
    (tmp_path / "log").write_bytes(data)
    blocks = read_blocks(tmp_path / "log", max_line_bytes=20)
    block_lines = [line for block in blocks for line in bytes(block).splitlines()]

    framed_text, offset, in_long_line = b"", 0, False
    for end in [*range(2, len(data), 7), len(data)]:
        lines, consumed_bytes, in_long_line = frame_lines(
            data[offset:end],
            is_file_start=not offset,
            in_long_line=in_long_line,
            is_file_end=end == len(data),
        )
        framed_text += lines
        offset += consumed_bytes
    assert offset == len(data) and framed_text.endswith(b"\n")

    for first, truncated, *remaining in (block_lines, framed_text.splitlines()):
        assert (first, remaining) == (b"first", [b"second", b"last"])
        assert set(truncated) == set(b"x") and 20 < len(truncated) <= 30


def test_standard_input_is_not_rereadable_even_if_a_file_has_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-").touch()
    assert block_reader.is_rereadable(tmp_path / "-")
    assert not block_reader.is_rereadable((tmp_path / "-").relative_to(tmp_path))
