"""Commits to and from git's bytes."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, timezone

from stackland.core.repos.commits import Commit, Person, Signature

_EPOCH = datetime.fromtimestamp(0, UTC)
_PERSON = re.compile(r"([^<]*)(?:<([^>]*)>?)?")
_TIME = re.compile(r">\s*(\d+)(?:\s+([+-])(\d\d)(\d\d))?[^>]*\Z")
_DELIMITERS = re.compile(r"[<>\n\0]")


def parse_commit(sha: str, raw: bytes) -> Commit:
    """Old histories hold every kind of malformed commit, and all of them must be readable."""
    head, _, message = raw.partition(b"\n\n")
    headers: dict[bytes, bytes] = {}
    parents = []
    for line in head.split(b"\n"):
        key, _, value = line.partition(b" ")
        if key == b"parent" and list(headers) == [b"tree"]:  # git ignores any that come later
            parents.append(value.decode())
        else:
            headers.setdefault(key, value)
    encoding = headers.get(b"encoding", b"utf-8")
    return Commit(
        sha=sha,
        tree=headers[b"tree"].decode(),
        parents=tuple(parents),
        author=_parse_signature(_decode(headers.get(b"author", b""), encoding)),
        committer=_parse_signature(_decode(headers.get(b"committer", b""), encoding)),
        message=_decode(message, encoding),
    )


def format_commit(
    tree: str,
    parents: Sequence[str],
    author: Signature,
    committer: Signature,
    message: str,
    sign: Callable[[bytes], str] | None = None,
) -> bytes:
    if "\0" in message:
        raise ValueError("a commit message cannot hold a NUL: git would hide the rest, trailers included")
    headers = [
        f"tree {tree}",
        *(f"parent {parent}" for parent in parents),
        f"author {_format_signature(author)}",
        f"committer {_format_signature(committer)}",
    ]

    def encoded() -> bytes:
        return "\n".join([*headers, "", message]).encode(errors="replace")

    if sign:
        headers.append("gpgsig " + sign(encoded()).replace("\n", "\n "))
    return encoded()


def _decode(raw: bytes, encoding: bytes) -> str:
    try:
        # Encoding it again rejects the lone surrogates that some codecs let through.
        return raw.decode(encoding.decode()).encode().decode()
    except (LookupError, ValueError):
        return raw.decode(errors="replace")


def _parse_signature(text: str) -> Signature:
    person = _PERSON.match(text)
    assert person  # every part is optional
    return Signature(Person(person[1].strip(), (person[2] or "").strip()), _parse_time(text))


def _parse_time(text: str) -> datetime:
    match = _TIME.search(text)
    if not match:
        return _EPOCH
    offset = timedelta(hours=int(match[3] or 0), minutes=int(match[4] or 0))
    zone = timezone(-offset if match[2] == "-" else offset) if offset < timedelta(days=1) else UTC
    try:
        return datetime.fromtimestamp(int(match[1]), zone)
    except (OverflowError, OSError, ValueError):
        return _EPOCH


def _format_signature(signature: Signature) -> str:
    offset = signature.when.utcoffset()
    if offset is None:
        raise ValueError("a commit's time needs a UTC offset")
    # As git does, drop what would end the field or start another header.
    name = _DELIMITERS.sub("", signature.person.name).strip()
    email = _DELIMITERS.sub("", signature.person.email).strip()
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    sign = "-" if offset < timedelta(0) else "+"
    return f"{name} <{email}> {max(0, int(signature.when.timestamp()))} {sign}{hours:02}{minutes:02}"
