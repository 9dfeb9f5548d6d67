import struct

import numpy as np
import pyigtl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import oblique_grid
from organmotion.geometry.image import Image
from organmotion.live.feed.decode import Clock, ItemDecoder, Names
from organmotion.live.igtl.framing import Damage, Decoder, Message
from organmotion.live.igtl.messages import ContentError, pack_image, pack_points, unpack_image

SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
FLIP = np.array([-1, -1, 1])
quickly = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def content(array, grid, scalar=10, order="<", space="RAS", start=(0, 0, 0)):
    """An IMAGE body, written from the protocol's table."""
    vectors = np.vstack([grid.axes.T, grid.centre]) * (FLIP if space == "RAS" else 1)
    flags = 1, scalar, "><".index(order) + 1, ("RAS", "LPS").index(space) + 1
    sizes = *grid.size, *vectors.ravel(), *start, *array.shape[::-1]
    return (
        struct.pack(">H4B3H12f6H", 1, *flags, *sizes)
        + array.astype(order + SCALARS[scalar]).tobytes()
    )


def an_image(seed=0):
    grid = oblique_grid(seed)
    return Image(np.random.default_rng(seed).integers(0, 100, grid.shape).astype("u2"), grid)


def numbered(number):
    return Message("IMAGE", str(number), 0, pack_image(an_image(number))).packed()


def same(first, second):
    np.testing.assert_array_equal(first.array, second.array)
    np.testing.assert_allclose(first.grid.corners(), second.grid.corners(), atol=1e-3)


@pytest.mark.parametrize("scalar", SCALARS)
@pytest.mark.parametrize(("order", "space"), [("<", "RAS"), (">", "LPS")])
def test_every_scalar_type_byte_order_and_space(scalar, order, space):
    image = an_image(scalar)
    same(unpack_image(content(image.array, image.grid, scalar, order, space)).image, image)


@pytest.mark.parametrize(("version", "space"), [(1, "lps"), (2, "ras")])
def test_what_pyigtl_packs_is_read(version, space):
    image, matrix = an_image(), np.eye(4)
    matrix[:3] = np.column_stack([image.grid.axes, image.grid.origin])
    matrix[:3] *= FLIP[:, None] if space == "ras" else 1
    sent = pyigtl.ImageMessage(image.array, matrix, space, 1234.5, "Scanner")
    sent.header_version, sent.metadata = version, {"PatientName": "DOE"} if version == 2 else {}
    (message,) = Decoder().feed(sent.pack())
    assert (message.kind, message.name, message.time) == ("IMAGE", "Scanner", 1234.5)
    assert b"DOE" not in message.content
    same(unpack_image(message.content).image, image)


def test_pyigtl_reads_what_we_pack():
    def theirs(message):
        packed = message.packed()
        header = pyigtl.MessageBase.parse_header(packed[:58])
        result = pyigtl.MessageBase.create_message(header["message_type"])
        result.unpack(header, packed[58:])
        return result

    image = an_image()
    got = theirs(Message("IMAGE", "", 0, pack_image(image)))
    np.testing.assert_array_equal(got.image, image.array)
    np.testing.assert_allclose(got.ijk_to_world_matrix[:3, 3] * FLIP, image.grid.origin, atol=1e-3)
    got = theirs(Message("POINT", "", 0, pack_points(["é" * 40], np.array([[1.0, 2, 3]]))))
    assert (got.names, list(got.positions[0])) == (["é" * 31], [-1, -2, 3])


def test_sub_volumes_lie_in_their_place_and_tiles_are_joined():
    image, decoder = an_image(), ItemDecoder(Names())

    def send(z, y):
        body = content(image.array[z, y], image.grid, start=(0, y.start, z.start))
        return decoder.read(Message("IMAGE", "", 0, body))

    same(
        Image(send(np.s_[3:5], np.s_[0:10]).image.array, image.grid),
        Image(image.array[3:5], image.grid),
    )
    for _ in range(2):
        send(np.s_[6:7], np.s_[0:3])
        assert send(np.s_[6:7], np.s_[7:10]) == "part_of_a_slice"
        whole = send(np.s_[6:7], np.s_[3:7]).image
        same(whole, image.slice(6))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 0])
def test_impossible_geometry_is_refused(value):
    body = bytearray(pack_image(an_image()))
    body[12:24] = struct.pack(">3f", value, value, value)
    with pytest.raises(ContentError, match="bad_geometry"):
        unpack_image(bytes(body))


def test_names_are_filtered_and_other_types_skipped():
    decoder, body = ItemDecoder(Names("Mag*", "Loc?")), pack_image(an_image())
    kinds = [("IMAGE", "Mag_1"), ("IMAGE", "Loc2"), ("IMAGE", "Phase"), ("STATUS", "Mag")]
    image, localiser, *skipped = (decoder.read(Message(*each, 0, body)) for each in kinds)
    assert (image.localiser, localiser.localiser) == (False, True)
    assert skipped == ["other_name", "other_type"]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (numbered(1)[:-1] + b"\xff", "bad_crc"),
        (numbered(1)[:500], "truncated"),
        (numbered(1)[:20], "truncated"),
        (numbered(1)[:42] + struct.pack(">Q", 2**40) + numbered(1)[50:], "oversized"),
        (numbered(1)[:42] + struct.pack(">Q", 2**26) + numbered(1)[50:], "truncated"),
        (b"GET / HTTP/1.1\r\n" * 9, "bad_header"),
    ],
    ids=range(6),
)
def test_damage_costs_one_message(broken, cause):
    first, damage, last = Decoder().feed(numbered(0) + broken + numbered(2))
    assert (first.name, damage, last.name) == ("0", Damage(cause), "2")


def without_crc(packed):
    return packed[:50] + bytes(8) + packed[58:]


@pytest.mark.parametrize("piece", [1, 100, 10**5])
def test_a_crc_of_zero_is_not_checked(piece):
    decoder, stream = Decoder(), b"".join(without_crc(numbered(n)) for n in range(3))
    pieces = (stream[at : at + piece] for at in range(0, len(stream), piece))
    heard = [message for data in pieces for message in decoder.feed(data)]
    assert [each.content for each in heard] == [pack_image(an_image(n)) for n in range(3)]


@pytest.mark.parametrize("missing", [1, 13, 14, 60, 1500])
@pytest.mark.parametrize("between", [b"", Message("STATUS", "", 0, bytes(99)).packed()], ids=len)
def test_a_cut_message_without_a_crc_is_never_filled_from_the_next(missing, between):
    first, cut, last = (without_crc(numbered(n)) for n in range(3))
    heard = Decoder().feed(first + cut[:-missing] + between + last)
    assert [getattr(each, "name", each) for each in heard] == ["0", Damage("truncated"), "2"]


def test_a_query_after_damage_is_heard():
    *_, query = Decoder().feed(numbered(1)[:500] + Message("GET_STATUS", "", 0, b"").packed())
    assert query.kind == "GET_STATUS"


@quickly
@given(
    st.lists(st.tuples(st.integers(0, 2050), st.integers(0, 60), st.binary(max_size=60))),
    st.integers(1, 5000),
)
def test_whole_messages_survive_any_damage_between_them_in_any_pieces(edits, piece):
    good, stream = numbered(7), b""
    for at, removed, inserted in edits[:4]:
        stream += numbered(1)[:at] + inserted + numbered(1)[at + removed :] + good
    decoder, stream = Decoder(), stream + good
    pieces = (stream[at : at + piece] for at in range(0, len(stream), piece))
    heard = [message for data in pieces for message in decoder.feed(data)]
    assert sum(getattr(message, "name", "") == "7" for message in heard) == len(edits[:4]) + 1


@quickly
@given(st.integers(0, 71), st.binary(min_size=1, max_size=8), st.sampled_from(["IMAGE", "SENSOR"]))
def test_any_content_gives_a_placed_image_or_a_cause(at, noise, kind):
    body = pack_image(an_image())
    message = Message(kind, "phase", 0, body[:at] + noise + body[at + len(noise) :])
    try:
        image = ItemDecoder(Names(signals=["phase"])).read(message).image
    except ContentError as error:
        assert error.args[0] in ("malformed", "bad_geometry", "not_grey")
    else:
        assert image.array.shape == image.grid.shape
        assert np.isfinite(image.grid.to_index(np.zeros(3))).all()


@pytest.mark.parametrize(("ahead_s", "delay_s"), [(0, 0.03), (3600, 0), (-500, 0)])
def test_a_backlog_shows_whatever_the_senders_clock_says(ahead_s, delay_s):
    clock, unix = Clock(), 1.8e9
    for sent in np.arange(0, 1, 0.04):
        when = clock.when(unix + ahead_s + sent, sent + 0.03, unix + sent + 0.03)
    assert sent + 0.03 - when.sent == pytest.approx(delay_s, abs=1e-3)
    assert clock.when(unix + ahead_s + 1, 4, unix + 4).moment == pytest.approx(1.03, abs=0.01)


@pytest.mark.parametrize("stamps", [(0, 0, 0), (5, 5, 5), (9, 3, 1)])
def test_timestamps_that_do_not_run_on_give_way_to_arrival(stamps):
    clock = Clock()
    moments = [clock.when(stamp, 100 + n, 1.8e9 + n).moment for n, stamp in enumerate(stamps)]
    assert moments == [100, 101, 102]
