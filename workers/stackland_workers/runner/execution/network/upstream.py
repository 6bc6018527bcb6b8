"""The runner's own way out: straight to an address, or through the proxy that its variables name."""

import asyncio
import base64
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_network
from urllib.parse import unquote, urlsplit

from stackland.destinations import Address

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_NEXT_ADDRESS_SECONDS = 5


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def connect(addresses: Sequence[Address], port: int) -> Streams:
    """By address, since a second look-up of the name could give one that was not checked."""
    for address in addresses[:-1]:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(str(address), port), _NEXT_ADDRESS_SECONDS)
    return await asyncio.open_connection(str(addresses[-1]), port)


@dataclass(frozen=True, slots=True)
class Upstream:
    scheme: str
    host: str
    port: int
    login: tuple[bytes, bytes] | None

    @property
    def speaks_http(self) -> bool:
        return self.scheme.startswith("http")

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        if self.login is None:
            return []
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(self.login)))]

    async def connect(self) -> Streams:
        return await asyncio.open_connection(self.host, self.port, ssl=self.scheme == "https")

    async def open_tunnel(self, streams: Streams, host: str, port: int) -> None:
        """By name, since such proxies often have rules for names. Raises OSError."""
        await (self._by_http if self.speaks_http else self._by_socks)(*streams, host, port)

    async def _by_http(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, port: int
    ) -> None:
        target = authority(host, port).encode()
        lines = [b"CONNECT %s HTTP/1.1" % target, b"Host: " + target, *map(b": ".join, self.headers)]
        writer.write(b"\r\n".join([*lines, b"", b""]))
        status = (await reader.readuntil(b"\r\n\r\n")).splitlines()[0].partition(b" ")[2]
        if not status.startswith(b"2"):
            raise OSError(f"the runner's proxy answered {status.decode(errors='replace')}")

    async def _by_socks(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str, port: int
    ) -> None:
        """RFC 1928, and RFC 1929 for the password."""

        async def ask(message: bytes, expected: int) -> None:
            writer.write(message)
            if (code := (await reader.readexactly(2))[1]) != expected:
                raise OSError(f"the runner's SOCKS proxy answered with code {code}")

        def counted(text: bytes) -> bytes:
            return bytes([len(text)]) + text

        method = 2 if self.login else 0
        await ask(bytes([5, 1, method]), method)
        if self.login:
            await ask(b"\1" + b"".join(map(counted, self.login)), 0)
        await ask(b"\5\1\0\3" + counted(host.encode()) + port.to_bytes(2), 0)
        _, kind = await reader.readexactly(2)
        address_bytes = {1: 4, 4: 16}.get(kind) or (await reader.readexactly(1))[0]
        await reader.readexactly(address_bytes + 2)


def upstream_for(scheme: str, host: str, port: int, addresses: Sequence[Address]) -> Upstream | None:
    """Raises OSError, which never quotes the variable: it may hold a password."""
    proxies = urllib.request.getproxies_environment()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or _is_exempt(proxies.get("no", ""), host, port, addresses):
        return None
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme in _PORTS and parts.hostname:
            user, password = (unquote(part or "").encode() for part in (parts.username, parts.password))
            login = (user, password) if user else None
            return Upstream(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], login)
    raise OSError("the runner's proxy variable must be an http://, https:// or socks5:// URL")


def _is_exempt(no_proxy: str, host: str, port: int, addresses: Sequence[Address]) -> bool:
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.lstrip("*.")
        if entry == "*" or any(f".{each}".endswith(f".{name}") for each in (host, f"{host}:{port}")):
            return True
        with suppress(ValueError):
            if any(str(address) == host and address in ip_network(entry, False) for address in addresses):
                return True
    return False
