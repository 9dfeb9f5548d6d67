"""What the form says of a result, and of a live view."""

from collections.abc import Sequence
from typing import Any

from MedTetSlicerLib.live_view import LiveView
from MedTetSlicerLib.organ.paths import target_label
from MedTetSlicerLib.organ.results import OrganResult
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.scene import from_scene
from organmotion.verdict import sentences

_GREEN, _GREY, _RED, _BLUE = "#1e8e3e", "#707070", "#c5221f", "#1a73e8"
_MOST_LISTED = 6


def failure(reasons: Sequence[str]) -> list[str]:
    words = _("FAILED: {reasons}. The measures are withheld.")
    return [words.format(reasons="; ".join(reasons))] if reasons else []


def of_heart(report: dict[str, Any], facts: dict[str, Any]) -> list[str]:
    lines = []
    if others := [each["name"] for each in facts.get("others", {}).values()]:
        lines.append(_("With the ventricles: {names}.").format(names=", ".join(others)))
    if report.get("lv_ef_percent") is not None:
        words = _("LV: EF {lv_ef_percent:.0f}%, EDV {lv_edv_ml:.0f} ml, ESV {lv_esv_ml:.0f} ml.")
        lines.append(words.format(**report))
    for key, name in (("mapse_mm", "MAPSE"), ("tapse_mm", "TAPSE")):
        if report.get(key) is not None:
            lines.append(f"{name} {report[key]:.0f} mm.")
    if report.get("tracking_model") == "live":
        lines.append(_("Some slices are not short-axis ones, so the live model tracked it."))
    elif "tracking_model" in report:
        lines.append(_("The motion model tracked it."))
    if report.get("misaligned_slices"):
        moved = _("Some slices were out of line, and were moved back.")
        left = _("Some slices are out of line. Tick Align slices to correct that.")
        lines.append(moved if report["slices_aligned"] else left)
    return lines


def of_paint(report: dict[str, Any]) -> list[str]:
    if report["reasons"]:
        words = _("FAILED: {reasons}. Nothing was painted. The scar report shows the fit.")
        return [words.format(reasons="; ".join(report["reasons"]))]
    if report["scar_mass_g"] is None:
        return [_("Painted {wall_seen_percent:.0f}% of the wall.").format(**report)]
    words = _(
        "Scar: {scar_mass_g:.1f} g, {scar_percent:.0f}% of the wall, "
        "{transmurality_percent:.0f}% transmural. Threshold: {scar_method}."
    )
    return [words.format(**report)]


def of_export(report: dict[str, Any]) -> str:
    if report["reasons"]:
        words = _("FAILED: {why}. To see the mesh, open mesh.vtu in {out}.")
    else:
        words = _(
            "Wrote {elements:,} tetrahedra, with a mean edge of {mean_edge_mm:.2f} mm, to {out}."
        )
    return "\n".join([words.format(why="; ".join(report["reasons"]), **report), *sentences(report)])


def _first_few(lines: list[str]) -> list[str]:
    more = _("And {count} more.").format(count=len(lines) - _MOST_LISTED)
    return lines[:_MOST_LISTED] + [more] * (len(lines) > _MOST_LISTED)


def of_organ(result: OrganResult) -> list[str]:
    report = result.report
    if report["reasons"]:
        return []
    if "frames" in report:
        used = report["frames"] - len(report["frames_left_out"])
        return [_("Followed {used} of {frames} frames.").format(used=used, **report)]
    lines = [
        _("{phases} phases. A breath moves the tissue by {breath_mm:.0f} mm.").format(**report)
    ]
    if result.measures is None:
        return lines
    names, mm = (from_scene.table_cells(result.measures, key) for key in ("name", "amplitude_mm"))
    itvs = [_(", ITV {itv_ml:.1f} ml").format(**each) for each in report["labels"].values()]
    targets = len(names) - len(itvs)
    rows = zip(names, mm, [""] * targets + itvs, strict=True)
    words = _("{name} moves {mm:.1f} mm{itv}.")
    moves = [words.format(name=name, mm=float(each), itv=itv) for name, each, itv in rows]
    return lines + _first_few(moves[targets:]) + _first_few(moves[:targets])


def _measured(view: LiveView) -> str:
    measures = view.measures
    pace = _("{updates_per_second:.0f}/s, delay {latency_ms:.0f} ms").format(**measures)
    if "lv_ml" in measures:
        lv_ml = measures["lv_ml"]
        return f"{pace}, LV " + (f"{lv_ml:.0f} ml" if lv_ml else _("not known"))
    names = view.targets.names if view.targets else []
    lines = list(map(target_label, names, measures.get("uncertainty_mm", [])))
    return "\n".join([pace, *_first_few(lines)])


def _of_tool(name: str, tool: dict[str, Any], targets: Sequence[str]) -> str:
    if tool["state"] == "stale":
        return str(_("{name}: STALE").format(name=name))
    nearest = sorted(zip(tool.get("targets_mm") or [], targets, strict=False))[:_MOST_LISTED]
    wall = [] if tool.get("wall_mm") is None else [(tool["wall_mm"], _("wall"))]
    distances = ", ".join(f"{to} {mm:.1f} mm" for mm, to in wall + nearest)
    return f"{name}: {distances or _('no distances')}"


def of_tools(view: LiveView | None) -> tuple[str, str]:
    """A line for each tool, with its nearest targets first, and their colour."""
    if view is None:
        return "", _GREY
    names = view.targets.names if view.targets else []
    lines = [_of_tool(name, tool, names) for name, tool in view.tools.items()]
    lines += [_("Lesions: {count}").format(count=len(view.lesions))] * bool(view.lesions)
    stale = any(tool["state"] == "stale" for tool in view.tools.values())
    return "\n".join(lines), _RED if stale else _BLUE if view.measures else _GREY


def indicator(view: LiveView | None) -> tuple[str, str, str]:
    """The state in a word, its colour, and some lines of detail. What has failed is never green."""
    if view is None or view.nodes is None:
        return _("OFF"), _GREY, ""
    outlined = _("Do the blue outlines fit? Drag them or press Find, then Confirm.")
    overlaid = _("Does the blue scan fit? Drag it or press Find, then Confirm.")
    word, colour, detail = {
        "aligning": (_("ALIGN"), _BLUE, outlined if view.nodes.record.all("surface") else overlaid),
        "waiting": (_("WAITING"), _BLUE, _("No slice has come yet.")),
        "tracking": (_("TRACKING"), _RED if view.reasons else _GREEN, ""),
        "stale": (_("STALE"), _GREY, _("The feed has stopped or frozen. What you see is old.")),
        "lost": (_("LOST"), _RED, _("The slices do not fit. Adjust the alignment.")),
    }[view.state]
    lines = [*failure(view.reasons), _measured(view) if view.measures else detail, view.event]
    return word, colour, "\n".join(lines)
