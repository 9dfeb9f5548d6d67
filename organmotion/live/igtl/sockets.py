"""The sockets: a port to listen on, a server to keep connected to, and one thread for all."""

from __future__ import annotations

import errno
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from organmotion.errors import InputError
from organmotion.live.igtl.address import Address
from organmotion.live.igtl.framing import Damage, Decoder, Message

_MOST_PEERS = 32
_MOST_UNSENT, _MOST_READ = 4 * 2**20, 4 * 2**20
_RETRY_S, _TICK_S, _PARTING_S = 0.2, 0.01, 0.5
# No least interval, and no name of a coordinate system.
_AS_FAST_AS_IT_GOES = bytes(36)


def _cannot_listen(address: Address, error: OSError) -> InputError:
    if error.errno == errno.EADDRINUSE:
        return InputError(f"Port {address.port} is in use. Close what uses it, or choose another.")
    return InputError(f"Cannot listen on {address}: {error.strerror}.")


class Port:
    """Claimed at once, so that a clash shows early, but closed to senders until it is opened."""

    def __init__(self, address: Address) -> None:
        self.socket = socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET)
        # On Windows this option would let two programs share the port.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
        try:
            self.socket.bind((address.host, address.port))
        except OSError as error:
            self.socket.close()
            raise _cannot_listen(address, error) from None
        self.address = Address(address.host, self.socket.getsockname()[1])

    def open(self) -> None:
        try:
            self.socket.listen()
        except OSError as error:
            raise _cannot_listen(self.address, error) from None


class Peer:
    """One connection. `heard` is when bytes last came, by the monotonic clock.

    One that `feeds` us, or that has `spoken` a whole message, keeps its place before idle ones.
    """

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.socket, self.decoder, self.heard = connection, Decoder(), time.monotonic()
        self.unsent = bytearray()
        self.feeds = self.spoken = False
        self.gone = threading.Event()

    def send(self, message: Message) -> None:
        """From the link's thread. A peer that does not read gets nothing more."""
        if len(self.unsent) < _MOST_UNSENT:
            self.unsent += message.packed()
            self.flush()

    def flush(self) -> None:
        with suppress(OSError):
            del self.unsent[: self.socket.send(self.unsent)]


class Listener(Protocol):
    """Called on the link's thread."""

    def hear(self, peer: Peer, message: Message | Damage) -> None: ...

    def tick(self, peers: Sequence[Peer]) -> None: ...

    def part(self, peers: Sequence[Peer]) -> None: ...


class Link:
    """`tell` hears of each connection that comes or goes. `patience_s` says how long a server
    may be silent before it is taken to have vanished, and is dialled again."""

    def __init__(
        self, listener: Listener, tell: Callable[[str], None], patience_s: float = 10.0
    ) -> None:
        self._listener, self._tell, self._patience_s = listener, tell, patience_s
        self._selector = selectors.DefaultSelector()
        self._peers: list[Peer] = []
        self._dialled: list[Peer] = []
        self._scratch = memoryview(bytearray(_MOST_READ))
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def start(self, port: Port | None, server: Address | None) -> None:
        if port is not None:
            port.open()
            port.socket.setblocking(False)
            self._selector.register(port.socket, selectors.EVENT_READ)
        if server is not None:
            threading.Thread(target=self._dial, args=(server,), daemon=True).start()
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self.alive:
            self._thread.join()
        for peer in self._peers:
            peer.socket.close()
        self._selector.close()

    def _dial(self, server: Address) -> None:
        while not self._closing.is_set():
            with suppress(OSError, UnicodeError):
                peer = Peer(socket.create_connection((server.host, server.port), timeout=2))
                peer.feeds = True
                # Some servers send nothing until they are asked.
                peer.send(Message("STT_IMAGE", "", 0, b""))
                peer.send(Message("STT_TDATA", "", 0, _AS_FAST_AS_IT_GOES))
                self._dialled.append(peer)
                while not peer.gone.wait(_RETRY_S) and not self._closing.is_set():
                    if time.monotonic() - peer.heard > self._patience_s:
                        peer.socket.shutdown(socket.SHUT_RDWR)
            self._closing.wait(_RETRY_S)

    def _add(self, peer: Peer) -> None:
        if len(self._peers) >= _MOST_PEERS:
            self._drop(min(self._peers, key=lambda each: (each.feeds, each.spoken, each.heard)))
        self._peers.append(peer)
        self._selector.register(peer.socket, selectors.EVENT_READ, peer)
        self._tell("connected")

    def _drop(self, peer: Peer) -> None:
        if peer.decoder.midway:
            self._listener.hear(peer, Damage("truncated"))
        self._peers.remove(peer)
        self._selector.unregister(peer.socket)
        peer.socket.close()
        peer.gone.set()
        self._tell("disconnected")

    def _read(self, peer: Peer) -> None:
        try:
            data = self._scratch[: peer.socket.recv_into(self._scratch)]
        except BlockingIOError:
            return
        except OSError:
            data = self._scratch[:0]
        if not data:
            self._drop(peer)
            return
        peer.heard = time.monotonic()
        for message in peer.decoder.feed(data):
            peer.spoken |= isinstance(message, Message)
            self._listener.hear(peer, message)

    def _flush(self) -> bool:
        """Whether all has gone."""
        for peer in self._peers:
            if peer.unsent:
                peer.flush()
        return not any(peer.unsent for peer in self._peers)

    def _serve(self) -> None:
        while not self._closing.is_set():
            while self._dialled:
                self._add(self._dialled.pop())
            # Windows cannot wait on no sockets.
            if not self._selector.get_map():
                time.sleep(_TICK_S)
                continue
            for key, _ in self._selector.select(_TICK_S):
                if key.data is None:
                    with suppress(OSError):
                        self._add(Peer(key.fileobj.accept()[0]))  # type: ignore[union-attr]
                elif key.data in self._peers:
                    self._read(key.data)
            self._flush()
            self._listener.tick(self._peers)
        self._listener.part(self._peers)
        deadline = time.monotonic() + _PARTING_S
        while not self._flush() and time.monotonic() < deadline:
            time.sleep(_TICK_S)
