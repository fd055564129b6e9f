"""Damages files in place."""


def flip_bit(path, byte_offset):
    content = bytearray(path.read_bytes())
    content[byte_offset] ^= 1
    path.write_bytes(content)
