"""A host and a port, as users type them."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import urlsplit

from organmotion.errors import InputError

LOOPBACK, USUAL_PORT = "127.0.0.1", 18944


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        """`PORT`, `HOST` or `HOST:PORT`. Without a host it is the loopback address."""
        text = text.strip()
        try:
            parts = urlsplit(f"//:{text}" if text.isdecimal() else f"//{text}")
            if not text or parts.path or text.startswith("-"):
                raise ValueError
            return cls(parts.hostname or LOOPBACK, USUAL_PORT if parts.port is None else parts.port)
        except ValueError:
            raise InputError(f"{text}: give a port from 0 to 65535, or HOST:PORT.") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
