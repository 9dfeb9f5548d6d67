"""The verdict on a heart's motion: does it match the images, and is it a whole, living beat?"""

import numpy as np

from organmotion.geometry.grid import Array
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, RV
from organmotion.heart.checks.second_opinion import compare_readings
from organmotion.heart.measures.function import Motion
from organmotion.verdict import Verdict, numbered

_MOST_DISAGREEMENT = 0.1
# Experts' labels of the wall grow by up to 41% from ED to ES, as trabeculae pack together.
_MOST_SWELLING = 0.5
_EF_PERCENT = (3.0, 93.0)
_FEWEST_FOR_A_CURVE = 8
_MOST_ROUGHNESS = 0.22
_SHORTEST_BEAT_S = 0.25
_MOST_SLIDE_MM = 7.0
# By ES the base has come down, so a whole stack has next to nothing beyond it.
_MOST_BEYOND_AT_ES = 0.07
_LONGEST_GAP = 0.2
_LEAST_STROKE_RATIO, _LARGEST_STROKE_GAP_ML = 0.7, 20.0
# As shares of the stroke volume.
_WIDEST_OPENING, _AT_THE_R_WAVE, _JITTER = 0.45, 0.85, 0.2
# As a share of the largest change from one frame to the next.
_LEVEL, _STEEP = 0.3, 0.7


def _second_opinion(motion: Motion, frame: int) -> Verdict:
    heart, evidence = motion.heart, motion.evidence[frame]
    grid, numbers = evidence.grid, list(evidence.lv_mm2)
    tracked, built = (
        np.count_nonzero(heart.drawn(points, grid) == LV, axis=(1, 2)) * grid.spacing[:2].prod()
        for points in (motion.frames[frame], heart.mesh.points)
    )
    # On a few slices, the two may fairly differ by more of what those slices show.
    whole = max(tracked[numbers].sum(), built[numbers].sum(), 2.5 * built.max(), 1)
    theirs, what = np.array(list(evidence.lv_mm2.values())), f"the LV in frame {frame}"
    return compare_readings(tracked[numbers], theirs, whole, _MOST_DISAGREEMENT, what)


def judge_motion(motion: Motion) -> Verdict:
    """For frames that images moved. The fullest and the emptiest stand for all."""
    lost, count = len(motion.left_out), len(motion.frames)
    poses = [motion.heart.mesh.points, motion.frames[motion.ed], motion.frames[motion.es]]
    walls = [motion.surfaces.volume_ml(points, MYOCARDIUM) for points in poses]
    swelling = max(walls) / min(walls) - 1
    verdict = Verdict.of(
        [
            (2 * lost > count, f"{lost} of {count} frames are of no use"),
            (swelling > _MOST_SWELLING, f"the wall's volume changes by {swelling:.0%}"),
        ]
    )
    # A user's labels may follow another convention than both networks.
    for frame in sorted({motion.ed, motion.es}) if motion.heart.reader else ():
        if motion.evidence[frame].lv_mm2:
            verdict += _second_opinion(motion, frame)
    return verdict


def is_whole_beat(lv_ml: Array) -> bool:
    """Whether the curve holds both ED and ES. Two frames are taken to be just those.

    It must come back to where it began, and an extreme at either end must be a turning point. A
    scan that is triggered by the R wave starts at ED, and may miss the end of the filling.
    """
    if len(lv_ml) <= 2:
        return True
    curve = (lv_ml - lv_ml.min()) / np.ptp(lv_ml)
    steps, opening = np.diff(curve), curve[0] - curve[-1]
    one_step = 1.3 * np.abs(steps).max()
    triggered = curve[0] > _AT_THE_R_WAVE and 0 < opening < _WIDEST_OPENING
    if abs(opening) > max(one_step, _JITTER) and not triggered:
        return False
    if len(curve) < _FEWEST_FOR_A_CURVE:
        return True
    first, last = steps[[0, -1]] / np.abs(steps).max()
    if curve[[0, -1]].min() == 0:
        return bool(min(first, -last) < _STEEP and (first if curve[0] == 0 else -last) < 0.95)
    return bool(curve[[0, -1]].max() < 1 or min(-first, last) < _STEEP)


def holds_the_ejection(lv_ml: Array) -> bool:
    """Whether it starts level at ED, and is filling again after ES. Then the EF is known."""
    curve = (lv_ml - lv_ml.min()) / np.ptp(lv_ml)
    steps = np.diff(curve)
    level = curve.argmax() > 0 or steps[0] > _LEVEL * steps.min()
    return bool(level and curve.argmax() < curve.argmin() and curve[-1] > _JITTER)


def _roughness(lv_ml: Array) -> float:
    """How far each frame is from the mean of its neighbours, as a share of the stroke volume."""
    if len(lv_ml) < _FEWEST_FOR_A_CURVE:
        return 0
    return float(np.sqrt(np.mean(np.diff(lv_ml, 2) ** 2)) / 2 / np.ptp(lv_ml))


def _hides_an_extreme(motion: Motion) -> list[int]:
    """Frames that were left out beside ED or ES, if they are enough to have held a further one."""
    count, seen = len(motion.frames), motion.seen
    for extreme in (motion.ed, motion.es):
        place = seen.index(extreme)
        for start, end in ((seen[place - 1], extreme), (extreme, seen[(place + 1) % len(seen)])):
            gap = [(start + n) % count for n in range(1, (end - start) % count)]
            if len(gap) > max(_LONGEST_GAP * count, 1):
                return gap
    return []


def _stroke_volumes(motion: Motion) -> Verdict:
    """A leaking valve or a shunt parts them too, so this is no failure."""
    ed, es, volume = motion.frames[motion.ed], motion.frames[motion.es], motion.surfaces.volume_ml
    left, right = (volume(ed, label) - volume(es, label) for label in (LV, RV))
    less, more = sorted((left, right))
    if less > _LEAST_STROKE_RATIO * more or more - less < _LARGEST_STROKE_GAP_ML:
        return Verdict()
    words = (
        f"the stroke volumes disagree (LV {left:.0f} ml, RV {right:.0f} ml): unless a valve leaks "
        "or there is a shunt, one ventricle is misread, most likely the RV at its base"
    )
    return Verdict(warnings=(words,))


def judge_beat(motion: Motion) -> Verdict:
    """For a cine, from which ED and ES are to be taken."""
    if len(motion.seen) < 2:
        return Verdict(("only one frame is left, and a beat needs several",))
    lv_ml, hidden = motion.lv_ml[motion.seen], _hides_an_extreme(motion)
    ef = 100 * np.ptp(lv_ml) / lv_ml.max()
    if not _EF_PERCENT[0] < ef < _EF_PERCENT[1]:
        return Verdict((f"the LV's volume changes by {ef:.0f}%, which is no heartbeat",))
    ed, es = motion.evidence[motion.ed], motion.evidence[motion.es]
    slid = abs(ed.shift[2] - es.shift[2])
    first, last = motion.times_s[0], motion.times_s[-1]
    brief = (
        len(lv_ml) > 3
        and first is not None
        and last is not None
        and last - first < _SHORTEST_BEAT_S
    )
    whole = is_whole_beat(lv_ml)
    verdict = Verdict.of(
        [
            (
                brief or not (whole or holds_the_ejection(lv_ml)),
                "the cine does not cover a whole beat",
            ),
            (_roughness(lv_ml) > _MOST_ROUGHNESS, "the LV's volume jumps from frame to frame"),
            (es.beyond_the_base > _MOST_BEYOND_AT_ES, "the stack ends short of the base"),
            (slid > _MOST_SLIDE_MM, f"ED and ES were scanned {slid:.0f} mm apart along the heart"),
            (hidden, f"ED or ES may lie in {hidden and numbered('frame', hidden)}"),
        ]
    )
    if len(lv_ml) == 2:
        verdict += Verdict(warnings=("the two frames are taken to be ED and ES",))
    elif verdict.passed and not whole:
        verdict += Verdict(warnings=("the cine holds ED and ES, but too little of a beat to keep",))
    return verdict + _stroke_volumes(motion) if verdict.passed else verdict
