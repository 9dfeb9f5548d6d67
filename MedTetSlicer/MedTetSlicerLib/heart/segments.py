"""Which segment is which structure of the heart."""

from collections.abc import Mapping
from typing import Any

from organmotion.errors import InputError
from organmotion.geometry.heart_labels import LV, MYOCARDIUM, NAMES, RV, STRUCTURES
from organmotion.geometry.heart_names import structure_named
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import from_scene


def _claims(node: Any) -> dict[str, str | None]:
    """The structure that each segment's name or terminology says it is."""
    segments = node.GetSegmentation()
    return {
        id_: structure_named(name, segments.GetSegment(id_).GetTerminology())
        for id_, name in from_scene.segment_names(node).items()
    }


def match_segments(node: Any) -> dict[str, str]:
    """Segment IDs by structure, as far as names or terminology leave no doubt.

    Three segments that say nothing are matched in order; the engine then tells them by shape.
    """
    found = {id_: STRUCTURES.get(claim or "") for id_, claim in _claims(node).items()}
    if len(found) == len(STRUCTURES) and not any(found.values()):
        found = dict(zip(found, (RV, MYOCARDIUM, LV), strict=True))
    candidates = {key: [i for i in found if found[i] == label] for key, label in STRUCTURES.items()}
    return {key: ids[0] for key, ids in candidates.items() if len(ids) == 1}


def segment_labels(node: Any, chosen: Mapping[str, str]) -> dict[str, int]:
    """Our label for each segment ID. `chosen` overrides the match, by structure."""
    ids = match_segments(node) | {key: id_ for key, id_ in chosen.items() if id_}
    labels = {ids.get(key, ""): label for key, label in STRUCTURES.items()}
    if len(labels.keys() & from_scene.segment_names(node).keys()) < len(STRUCTURES):
        words = _("{name}: choose one segment each for the LV, the RV and the myocardium.")
        raise InputError(words.format(name=node.GetName()))
    return labels


def segments_to_send(node: Any, chosen: Mapping[str, str], whole: bool) -> dict[str, str]:
    """By segment ID, a name that tells the engine its structure, or leaves that to its shape.

    If the heart may be `whole`, all visible segments go with the ventricles, provided that one is
    named as an atrium, a vessel or the RV's wall, or that the ventricles have yet to be found.
    """
    claims, shown = _claims(node), from_scene.shown_segments(node)
    picked = {key: id_ for key, id_ in chosen.items() if id_ in claims}
    ids = {key: id_ for key, id_ in match_segments(node).items() if id_ not in picked.values()}
    ids |= picked
    others = [id_ for id_ in shown if id_ not in ids.values()]
    named = any(claims[id_] not in (None, *STRUCTURES) for id_ in others)
    unmatched = len(ids) < len(STRUCTURES) < len(ids) + len(others)
    distinct = len(set(ids.values()))
    if not (
        whole and distinct == len(ids) and (unmatched or (named and distinct == len(STRUCTURES)))
    ):
        labels = segment_labels(node, chosen)
        told = any(claims[id_] in STRUCTURES for id_ in labels) or len(picked) == len(STRUCTURES)
        return {
            id_: NAMES[labels[id_]] if told else "?"
            for id_ in sorted(labels, key=labels.__getitem__)
        }
    names = {id_: NAMES[STRUCTURES[key]] for key, id_ in ids.items()}
    return names | {id_: "?" if claims[id_] in ids else claims[id_] or "?" for id_ in others}
