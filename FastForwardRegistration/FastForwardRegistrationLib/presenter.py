"""The state and rules of the FastForwardRegistration form."""

from typing import Any

from FastForwardRegistrationLib import results
from FastForwardRegistrationLib.guides import GuidePlacer
from FastForwardRegistrationLib.inputs import NETWORK_PRESETS, Outputs, RegistrationInputs
from FastForwardRegistrationLib.logic import FastForwardRegistrationLogic, RegistrationResult
from organmotion.slicer_bridge.i18n import tr as _
from organmotion.slicer_bridge.presenter import Action, Choices, Presenter
from organmotion.slicer_bridge.scene.record import Record

_NODES = (
    "fixed",
    "moving",
    "fixed_mask",
    "moving_mask",
    "fixed_landmarks",
    "moving_landmarks",
    "initial_transform",
    *(
        f"{side}_{kind}"
        for kind in ("contours", "guides", "labels")
        for side in ("fixed", "moving")
    ),
    "rigid_region",
)
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys((*_NODES, "output_transform", "output_warped", "result")),
    "preset": "auto",
    "make_transform": True,
    "make_warped": True,
    "deform": [],
    "clouds": False,
    "jacobian": False,
    "make_report": True,
    "blend": 100,
    "show_error": False,
    "stiffness": "1",
}


class RegistrationPresenter(Presenter):
    """The form's state, and what its buttons do, without Qt."""

    def __init__(self, scene: Any, python: str | None = None) -> None:
        super().__init__(scene, "FastForwardRegistration", DEFAULTS)
        logic, inputs = FastForwardRegistrationLogic(scene, python), self._inputs
        self.actions["apply"] = Action(
            lambda: inputs().check(), lambda: logic.job(inputs()), self._done
        )
        self._seen: tuple[Any, ...] | None = None
        self.guides = GuidePlacer(scene, self.settings)

    def needs_torch(self) -> bool:
        return self.settings["preset"] in NETWORK_PRESETS or self.settings["device"] == "cuda"

    def _inputs(self) -> RegistrationInputs:
        settings = self.settings
        transform, warped = (
            settings[f"make_{name}"] and (settings[f"output_{name}"] or True)
            for name in ("transform", "warped")
        )
        extras = {name: settings[name] for name in ("deform", "clouds", "jacobian")}
        fields = {name: settings[name] for name in (*_NODES, "preset", "device", "model")}
        return RegistrationInputs(
            outputs=Outputs(
                transform, warped, report=settings["make_report"], error_map=True, **extras
            ),
            stiffness=float(settings["stiffness"]),
            **fields,
        )

    def choices(self) -> dict[str, Choices]:
        presets = {
            "auto": _("Automatic"),
            "vessels": _("Lung CT, by its vessels"),
            "edges": _("Any scans, by their edges"),
            "solids": _("Organs, as solids"),
            "surfaces": _("Organs, by their surfaces"),
            "rigid": _("Rigid: shift and turn only"),
            "affine": _("Affine"),
            "multistep": _("Network: multistep"),
            "two-step": _("Network: two-step"),
            "adapt": _("Network: adapted to this pair"),
        }
        stiffness = {"0.3": _("Soft"), "1": _("Normal"), "3": _("Stiff"), "10": _("Very stiff")}
        return super().choices() | {"preset": presets, "stiffness": stiffness}

    @property
    def record(self) -> Record | None:
        return Record.chosen(self.settings["result"])

    def _done(self, result: RegistrationResult) -> str:
        self.settings["result"], self.settings["blend"] = result.node, 100
        self.refresh()
        return _("Added {name}.").format(name=result.node.GetName())

    def refresh(self) -> None:
        record = self.record
        placed = self.guides.advance(record and record.get("transform"))
        now = tuple(self.settings[name] for name in ("result", "blend", "show_error"))
        seen, self._seen = self._seen, now
        if record is not None and seen is not None and (seen != now or placed):
            if seen[0] is not record.node:
                results.show(record)
            if (now[2] or seen[2]) and results.show_error_map(record, now[2]):
                return
            if (
                record.get("warped") is not None
                or record.get("jacobian") is None
                or seen[0] is record.node
            ):
                results.blend(record, self.settings["blend"] / 100)

    def summary(self) -> str:
        if self.record is None:
            return ""
        facts, lines = self.record.facts, [_("The alignment passed its checks.")]
        if facts["verdict"] == "failed":
            lines = [
                _("The alignment FAILED: {reasons}.").format(reasons="; ".join(facts["reasons"]))
            ]
        if "figures" in facts:
            lines += facts["figures"]
        elif "tre_mm" in facts:
            words = _("TRE {after:.2f} mm, from {before:.2f} mm.")
            lines.append(
                words.format(after=facts["tre_mm"]["mean"], before=facts["tre_before_mm"]["mean"])
            )
        lines += facts.get("notes", [])
        if facts["left_out"]:
            words = _("Left out, since only one scan has them: {names}.")
            lines.append(words.format(names=", ".join(facts["left_out"])))
        return "\n".join(lines)

    def rows(self, table: str) -> list[list[Any]]:
        """Of `errors` or `dice`."""
        return results.rows_of(self.record and self.record.get(table))

    def jump(self, landmark: int) -> None:
        if self.record is not None:
            results.jump_to_landmark(self.record, landmark)
