"""`organmotion replay`: sending a made-up or recorded feed, as a scanner bridge would."""

import select
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from organmotion.errors import InputError, blaming
from organmotion.io.images import read_cine
from organmotion.live.feed.items import Item, Slices, ToolTip, When
from organmotion.live.feed.recording import SUFFIX, message_of, read_recording
from organmotion.live.igtl.address import Address
from organmotion.live.igtl.framing import Decoder, Message
from organmotion.live.igtl.messages import pack_status
from organmotion.live.igtl.queries import DEVICE, plain_answer, query_of
from organmotion.live.igtl.sockets import Port
from organmotion.live.simulator.scanner import Disturbance, NamedViews, choose_planes, scan

_PATIENCE_S = 30.0
_RESTAMP_AFTER_S, _PARTING_S = 0.02, 0.5
_UNDERSTOOD = ("STT_IMAGE", "GET_STATUS", "GET_CAPABIL")


def _in_step(items: Iterable[Item]) -> Iterator[Item]:
    """Tools came before the images of their instant. They are held back, to be sent with them."""
    held: list[ToolTip] = []
    for item in items:
        while held and held[0].when.moment <= item.when.moment:
            yield held.pop(0)
        if isinstance(item, ToolTip) and item.lag_s > 0:
            held.append(ToolTip(When(item.mesh_moment, item.mesh_moment), item.name, item.tip))
        else:
            yield item
    yield from held


def read_feed(
    sources: Sequence[Path],
    planes: Sequence[str],
    views: NamedViews,
    rate: float,
    disturbance: Disturbance,
    tell: Callable[[str], None] = lambda note: None,
) -> Iterator[Item]:
    """One recording as it was, or several cines' planes in turn. `tell` hears readers' notes."""
    if sources[0].suffix.lower() == SUFFIX and len(sources) == 1:
        return _in_step(entry for entry in read_recording(sources[0]) if isinstance(entry, Item))
    chosen = []
    for path in sources:
        cine = read_cine(path)
        for note in cine.notes:
            tell(f"{path}: {note}")
        with blaming(path):
            chosen += choose_planes(cine, planes, views)
    return (Slices(When(at, at), image) for at, image in scan(chosen, rate, disturbance))


def connect(server: Address) -> socket.socket:
    """The receiver may still be starting."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return socket.create_connection((server.host, server.port), _PATIENCE_S)
        except (OSError, UnicodeError) as error:
            if not isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                raise InputError(f"Nothing answers at {server}. Is the receiver running?") from None
            time.sleep(0.1)


def accept(port: Port) -> socket.socket:
    with port.socket:
        port.open()
        return port.socket.accept()[0]


def _hear(connection: socket.socket, decoder: Decoder, until: float, answer: bool = True) -> None:
    """Read what the receiver sends, until a Unix time or until it sends no more."""
    while select.select([connection], [], [], max(until - time.time(), 0))[0]:
        data = connection.recv(2**22)
        for message in decoder.feed(data):
            if answer and isinstance(message, Message) and query_of(message):
                connection.sendall(_answer(message).packed())
        if not data or time.time() >= until:
            return


def _answer(request: Message) -> Message:
    if request.kind == "GET_STATUS":
        return Message("STATUS", request.name or DEVICE, time.time(), pack_status(1, "OK"))
    return plain_answer(request, _UNDERSTOOD)


def send(
    items: Iterable[Item],
    connection: socket.socket,
    duration_s: float | None = None,
    sent: Callable[[], object] = lambda: None,
) -> None:
    """Each item at its time, until they end, the time is up, or the receiver leaves."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    first = start = None
    decoder = Decoder()
    with connection, suppress(ConnectionError, TimeoutError):
        for item in items:
            now = time.time()
            if first is None or start is None:
                first, start = item.when.moment, now
            due = start + item.when.moment - first
            if duration_s is not None and max(due, now) - start >= duration_s:
                break
            _hear(connection, decoder, due)
            time.sleep(max(due - time.time(), 0))
            # The planned time keeps the intervals exact, unless this sender has fallen behind.
            stamp = due if now < due + _RESTAMP_AFTER_S else now
            connection.sendall(message_of(item, stamp).packed())
            sent()
        # Closing with bytes unread would reset the connection, and could lose the last slices.
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
            _hear(connection, decoder, time.time() + _PARTING_S, answer=False)
