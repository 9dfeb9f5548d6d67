"""What trackers really send: tools out of view, late images, odd names and damage."""

import struct
import time

import numpy as np
import pytest

from helpers import eventually
from organmotion.live.feed.decode import Names
from organmotion.live.feed.items import When
from organmotion.live.feed.tool_decoder import ToolDecoder
from organmotion.live.igtl.framing import Message
from organmotion.live.igtl.messages import ContentError
from organmotion.live.igtl.poses import POSE_TYPES, pack_tracking_data, pack_transform, unpack_tips
from organmotion.live.targets import column_names

TIP = np.array([1.0, 2, 3])


def transform(name="Tool", stamp=0, tip=TIP):
    return Message("TRANSFORM", name, stamp, pack_transform(tip))


def metadata(**entries):
    sizes = b"".join(struct.pack(">HHI", len(k), 3, len(v)) for k, v in entries.items())
    return struct.pack(">H", len(entries)) + sizes + "".join(map("".join, entries.items())).encode()


@pytest.mark.parametrize("tip", [0, np.nan, np.inf, 3e28])
def test_a_tool_without_a_place_is_not_seen(tip):
    assert unpack_tips(transform(tip=np.full(3, tip))) == {"Tool": None}


@pytest.mark.parametrize(("status", "seen"), [("OK", True), ("MISSING", False)])
def test_the_status_of_plus_is_honoured(status, seen):
    one = Message("TRANSFORM", "A", 0, pack_transform(TIP), metadata(TransformStatus=status))
    assert (unpack_tips(one)["A"] is not None) == seen
    long = "CatheterTipToReference"
    statuses = metadata(**{f"{long}Status": status, "BStatus": "OK"})
    tips = unpack_tips(Message("TDATA", "", 0, pack_tracking_data({long: TIP, "B": TIP}), statuses))
    assert (tips[long[:20]] is not None, tips["B"].tolist()) == (seen, [1, 2, 3])


@pytest.mark.parametrize("size", [12, 24, 28])
def test_a_position_may_lack_its_quaternion(size):
    content = struct.pack(">7f", -1, -2, 3, 0, 0, 0, 1)[:size]
    assert unpack_tips(Message("POSITION", "A", 0, content))["A"].tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("error")
def test_any_bytes_give_finite_tips_or_a_cause():
    rng, read = np.random.default_rng(0), 0
    for _ in range(900):
        content, tail = rng.bytes(rng.choice([0, 5, 12, 48, 140])), rng.bytes(rng.choice([0, 9]))
        try:
            tips = unpack_tips(Message(rng.choice(POSE_TYPES), "A", 0, content, tail))
        except ContentError:
            continue
        read += len(tips)
        assert all(tip is None or np.isfinite(tip).all() for tip in tips.values())
    assert read > 50


@pytest.mark.parametrize(("image_clock", "lag_s"), [(5000, 0.2), (9000, 0)])
def test_a_tool_waits_for_late_images_of_the_same_clock(image_clock, lag_s):
    decoder, now = ToolDecoder("*"), time.monotonic()
    decoder.mesh_stamped(image_clock - 0.2, When(now, now))
    (tip,) = decoder.read(transform(stamp=5000))
    assert tip.mesh_moment - now == pytest.approx(lag_s, abs=0.09)


def test_tools_are_chosen_by_name_limited_and_found_after_damage(endpoint):
    run = endpoint(Names(tools="Cath*"))
    names = ["PLANE_0", "Cath\x1b[2J\n", *(f"Cath{n}" for n in range(9))]
    run.connection().sendall(b"?" * 99 + b"".join(transform(name).packed() for name in names))
    skipped = {"other_tool": 1, "too_many_tools": 2}
    eventually(lambda: run.receiver.counters.skipped == skipped)
    assert [tip.name for tip in run.items] == ["Cath [2J", *names[2:9]]


def test_columns_carry_the_targets_names_once_each():
    names = ["Apex", "2", "Apex", "shift", " =1+1\n", "", "Apex_3", "Nähe"]
    wanted = ["Apex", "target2", "Apex_3", "shift_4", "=1+1", "target6", "Apex_3_7", "Nähe"]
    assert column_names(names) == wanted
