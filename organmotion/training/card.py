"""The card that says what a model is, what made it, and on which terms it may be used."""

from pathlib import Path
from typing import Any

_PURPOSES = {
    "shape": "Finds the heart in a short-axis MRI, and fits a tetrahedral grid to it.",
    "motion": "Moves a tetrahedral heart to match one short-axis slice, several, or a whole stack.",
}
_CARD = """\
# OrganMotion {kind} model

{purpose} Research software, not a medical device.

## Data and terms

Trained on {patients} patients in the ACDC layout (the training split: patient number modulo 5 is
1, 3 or 4) and on {phantoms} generated phantoms. Weights trained on ACDC (Bernard et al., IEEE
Transactions on Medical Imaging 37(11), 2018; labelled by its clinical experts) carry its licence,
[CC BY-NC-SA 4.0](https://creativecommons.org/licenses/by-nc-sa/4.0/): no commercial use.

## Recipe

`organmotion train {kind} DATA --out FOLDER`, on device `{device}`. `model.json` has the settings.

| Stage | Steps | Minutes |
|---|---|---|
{stages}

## Scores

`organmotion evaluate heart DATA --model FOLDER --out SCORES` measures this model. The bundled
models' scores are in the manual's page on accuracy.
"""


def write_card(path: Path, record: dict[str, Any]) -> None:
    kind, training = record["kind"], record["training"]
    stages = "\n".join(
        f"| {name} | {stage['steps']:,} | {stage['seconds'] / 60:.0f} |"
        for name, stage in training["stages"].items()
    )
    text = _CARD.format_map(
        {**training, "kind": kind, "purpose": _PURPOSES[kind], "stages": stages}
    )
    path.write_text(text, encoding="utf-8")
