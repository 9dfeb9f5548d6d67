"""The card that says what a model is, what made it, and on which terms it may be used."""

from pathlib import Path
from typing import Any

_ACDC = """\
Trained on {patients} patients in the ACDC layout (the training split: patient number modulo 5 is
1, 3 or 4) and on {phantoms} generated phantoms. Weights trained on ACDC (Bernard et al., IEEE
Transactions on Medical Imaging 37(11), 2018; labelled by its clinical experts) carry its licence,
[CC BY-NC-SA 4.0](https://creativecommons.org/licenses/by-nc-sa/4.0/): no commercial use."""
_LUNGS = """\
Trained without landmarks on {pairs} pairs of lungs, under simulated deformations. The bundled
model saw `case032` to `case041` of Lung250M-4B (Falta et al., NeurIPS 2023), for research use."""
_ORGANS = """\
Trained on {pairs} pairs of label maps, under simulated deformations. The bundled model saw
patients 1 to 5 and 21 to 30 of Beyond the Cranial Vault (Landman et al., MICCAI 2015; labelled
by its raters), which is for research use."""
_OWN = "Trained on {cases} of your own cases. Their terms apply to these weights."
# By kind: what the model does, its data, and the words of the command that trains it.
_KINDS = {
    "shape": ("Finds the heart in a short-axis MRI, and fits a mesh to it.", _ACDC, "shape"),
    "motion": ("Moves a heart to match one short-axis slice, several or all.", _ACDC, "motion"),
    "live": ("Reads slices of any direction in real time, and moves a heart.", _ACDC, "live"),
    "organ": ("Segments its label set, for `heart shape --model` to mesh.", _OWN, "shape"),
    "sequence": ("Holds one shape, and its motion through one mesh sequence.", _OWN, "sequence"),
    **{
        f"{region}-{method}": (f"Aligns {what}.", data, f"registration --method {method}")
        for region, what, data in (("lung", "lung vessels", _LUNGS), ("abdomen", "organs", _ORGANS))
        for method in ("multistep", "two-step")
    },
}
_CARD = """\
# OrganMotion {kind} model

{purpose} Research software, not a medical device.

## Data and terms

{data}

## Recipe

`organmotion train {command} DATA --out FOLDER`, on device `{device}`.
`model.json` has the settings.

| Stage | Steps | Minutes |
|---|---|---|
{stages}

## Scores

{scores}
"""


_UNSCORED = (
    "Not measured. `organmotion evaluate` with `--model FOLDER` scores a heart or a cascade."
)


def write_card(path: Path, record: dict[str, Any]) -> None:
    kind, training = record["kind"], record["training"]
    purpose, data, command = _KINDS[kind]
    stages = "\n".join(
        f"| {name} | {stage['steps']:,} | {stage['seconds'] / 60:.0f} |"
        for name, stage in training["stages"].items()
    )
    rows = [f"| `{name}` | {value:.3f} |" for name, value in training["scores"].items()]
    scores = "\n".join([training["scored_on"], "", "| Metric | Mean |", "|---|---|", *rows])
    scores = scores if rows else _UNSCORED
    words = {"kind": kind, "purpose": purpose, "command": command, "device": training["device"]}
    text = _CARD.format(**words, data=data.format_map(training), stages=stages, scores=scores)
    path.write_text(text, encoding="utf-8")
