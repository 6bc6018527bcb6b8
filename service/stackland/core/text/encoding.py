"""Decodes text files as editors save them."""

import codecs


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 and UTF-32 that Windows tools write, without the byte order mark."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif data[1:4:2] == b"\0\0":
        encoding = "utf-16-le"
    elif data[0:3:2] == b"\0\0":
        encoding = "utf-16-be"
    else:
        encoding = "utf-8"
    return data.decode(encoding, errors).lstrip("\ufeff")
