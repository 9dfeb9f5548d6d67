"""The card that says what a model is, what made it, and on which terms it may be used."""

from pathlib import Path
from typing import Any

_ACDC = """\
ACDC (Bernard et al., IEEE Transactions on Medical Imaging 37(11), 2018; labelled by its clinical
experts), under [CC BY-NC-SA 4.0](https://creativecommons.org/licenses/by-nc-sa/4.0/):
no commercial use"""
_LUNGS = "`case032` to `case041` of Lung250M-4B (Falta et al., NeurIPS 2023), for research use"
_HEARTS = """\
ten of the hearts of Rodero et al. (PLOS Computational Biology 17(4), 2021), who ask to be cited"""
_ORGANS = """\
patients 1 to 5 and 21 to 30 of Beyond the Cranial Vault (Landman et al., MICCAI 2015; labelled by
its raters), for research use"""
# By kind: what the model does, the bundled one's data, and the words of the command that trains it.
_KINDS = {
    "shape": ("Finds the heart in a short-axis MRI, and outlines it.", _ACDC, "shape"),
    "anatomy": ("Turns the outlines of thick slices into a heart's shape.", _HEARTS, "anatomy"),
    "motion": ("Moves a heart to match one short-axis slice, several or all.", _ACDC, "motion"),
    "live": ("Reads slices of any direction in real time, and moves a heart.", _ACDC, "live"),
    "quality": ("Inspects a short-axis stack for the heart's verdict.", _ACDC, "quality"),
    "organ": ("Segments its label set, for `heart shape --model` to mesh.", _ACDC, "shape"),
    "sequence": ("Holds one shape, and its motion through one mesh sequence.", "", "sequence"),
    **{
        f"{region}-{method}": (f"Aligns {what}.", data, f"registration --method {method}")
        for region, what, data in (("lung", "lung vessels", _LUNGS), ("abdomen", "organs", _ORGANS))
        for method in ("multistep", "two-step")
    },
}
_COUNTS = {
    "patients": "patients",
    "hearts": "label maps of whole hearts",
    "cines": "real cines",
    "phantoms": "generated phantoms",
    "pairs": "pairs",
    "cases": "cases",
}
_CARD = """\
# OrganMotion {kind} model

{purpose} Research software, not a medical device.

## Data and terms

{origin} on {counts}. The terms of those data apply to these weights.
{terms}
## Recipe

`organmotion train {command} DATA --out FOLDER`, on device `{device}`.
`model.json` has the settings.

| Stage | Steps | Minutes |
|---|---|---|
{stages}

## Scores

{scores}
"""
_TERMS = """
The bundled weights were trained on
{}.
Any model that starts from them carries those terms too.
"""


def write_card(path: Path, record: dict[str, Any]) -> None:
    kind, training = record["kind"], record["training"]
    purpose, data, command = _KINDS[kind]
    stages = "\n".join(
        f"| {name} | {stage['steps']:,} | {stage['seconds'] / 60:.0f} |"
        for name, stage in training["stages"].items()
    )
    rows = [f"| `{name}` | {value:.3f} |" for name, value in training["scores"].items()]
    scores = "\n".join([training["scored_on"], "", "| Metric | Mean |", "|---|---|", *rows])
    start = training.get("started_from")
    text = _CARD.format(
        kind=kind,
        purpose=purpose,
        origin=f"Fine-tuned from the weights `{start[:12]}`" if start else "Trained",
        counts=" and ".join(
            f"{training[key]} {what}" for key, what in _COUNTS.items() if key in training
        ),
        terms=data and _TERMS.format(data),
        command=command,
        device=training["device"],
        stages=stages,
        scores=scores if rows else "The training measured none.",
    )
    path.write_text(text, encoding="utf-8")
