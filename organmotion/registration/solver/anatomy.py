"""What a pair's clouds stand for. This one choice sets the schedule, the model and the limits."""

from dataclasses import dataclass, replace

from organmotion.registration.clouds.cloud import Pair, is_thin, joined
from organmotion.registration.solver import schedules


@dataclass(frozen=True, eq=False)
class Anatomy:
    """One kind of pair. `cloud` is its word in `--cloud` and the report.

    `model_region` names the trained cascades that suit it, if any do. A turn of `notable_degrees`
    gets a warning.
    """

    cloud: str
    schedule: schedules.SolverSchedule
    model_region: str | None
    notable_degrees: float = 30


CT_VESSELS = Anatomy("vessels", schedules.VESSELS, "lung")
VESSEL_MASKS = replace(CT_VESSELS, cloud="solids")
POINTS = replace(CT_VESSELS, cloud="points")
# Two patients' organs can lie 40 degrees apart, though both patients lie alike.
SOLID_ORGANS = Anatomy("solids", schedules.ORGANS, "abdomen", notable_degrees=60)
ORGAN_SURFACES = replace(SOLID_ORGANS, cloud="surfaces")
EDGES = Anatomy("edges", schedules.BODY, None)

VESSELS, ORGANS = (CT_VESSELS, VESSEL_MASKS, POINTS), (SOLID_ORGANS, ORGAN_SURFACES)


def anatomy_of(cloud: str, pairs: list[Pair]) -> Anatomy:
    """Masks count as vessels if those of either scan are thin."""
    if cloud == "solids":
        thin = any(is_thin(joined(list(side))) for side in zip(*pairs, strict=True))
        return VESSEL_MASKS if thin else SOLID_ORGANS
    return next(each for each in (CT_VESSELS, POINTS, ORGAN_SURFACES, EDGES) if each.cloud == cloud)
