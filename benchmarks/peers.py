"""The registration peers, each as a command of its own that needs nothing of OrganMotion.

    python benchmarks/peers.py PEER FIXED MOVING POINTS.npy MOVED.npy [--mask FIXED_MASK]

POINTS.npy holds fixed points in LPS, and MOVED.npy gets their moving positions. The last line
printed is the seconds that moving them took, which are no part of the registration.
"""

import argparse
import time

import numpy as np


def elastix(settings):
    """Affine, then B-spline. The defaults gave the best TRE on the tuning pairs."""
    import itk

    metric = (
        "AdvancedMattesMutualInformation" if settings.contrasts else "AdvancedNormalizedCorrelation"
    )
    common = {
        "NumberOfResolutions": ["4"],
        "NumberOfSpatialSamples": [str(settings.samples)],
        "Metric": [metric],
        "Interpolator": ["LinearInterpolator"],
        "RequiredRatioOfValidSamples": ["0.02"],
        "ErodeMask": ["false"],
        "WriteResultImage": ["false"],
    }
    affine = {
        "MaximumNumberOfIterations": ["250"],
        "AutomaticTransformInitialization": [str(not settings.placed).lower()],
        "AutomaticTransformInitializationMethod": [
            "GeometricalCenter" if settings.mask else "CenterOfGravity"
        ],
    }
    bspline = {
        "MaximumNumberOfIterations": [str(settings.iterations)],
        "FinalGridSpacingInPhysicalUnits": [str(settings.grid)],
        "GridSpacingSchedule": ["4", "3", "2", "1"],
    }
    if settings.bending:
        bspline["Metric"] = [*common["Metric"], "TransformBendingEnergyPenalty"]
        bspline["Metric1Weight"] = [str(settings.bending)]
    maps = itk.ParameterObject.New()
    stages = {"rigid": affine} if settings.rigid else {"affine": affine, "bspline": bspline}
    for name, own in stages.items():
        maps.AddParameterMap({**dict(maps.GetDefaultParameterMap(name)), **common, **own})

    images = [itk.imread(path, itk.F) for path in (settings.fixed, settings.moving)]
    method = itk.ElastixRegistrationMethod.New(*images, parameter_object=maps)
    if settings.mask:
        method.SetFixedMask(itk.imread(settings.mask, itk.UC))
    method.SetLogToConsole(False)
    method.Update()
    transform = method.GetCombinationTransform()
    return lambda points: np.array(
        [list(transform.TransformPoint(point.tolist())) for point in points]
    )


def ants(settings):
    """`ants.registration` with its default SyN: affine, then deformable, on mutual information."""
    import ants
    import pandas

    fixed, moving = (ants.image_read(path) for path in (settings.fixed, settings.moving))
    mask = ants.image_read(settings.mask) if settings.mask else None
    kind, start = "Rigid" if settings.rigid else "SyN", "identity" if settings.placed else None
    found = ants.registration(fixed, moving, kind, start, mask=mask)["fwdtransforms"]
    return lambda points: ants.apply_transforms_to_points(
        3, pandas.DataFrame(points, columns=["x", "y", "z"]), found
    ).to_numpy()


def convexadam(settings):
    """Its default settings. It needs one grid, so the moving image is resampled first."""
    import SimpleITK as sitk
    import torch
    from convexAdam.convex_adam_MIND import convex_adam_pt
    from scipy.ndimage import map_coordinates

    fixed, moving = (sitk.ReadImage(p, sitk.sitkFloat32) for p in (settings.fixed, settings.moving))
    centred = sitk.CenteredTransformInitializer(
        fixed, moving, sitk.Euler3DTransform(), sitk.CenteredTransformInitializerFilter.GEOMETRY
    )
    centred = sitk.Transform() if settings.placed else centred
    step = min(fixed.GetSpacing())
    size = [round(n * s / step) for n, s in zip(fixed.GetSize(), fixed.GetSpacing(), strict=True)]
    place = (fixed.GetOrigin(), (step,) * 3, fixed.GetDirection())
    first = sitk.Resample(
        fixed, size, sitk.Transform(), sitk.sitkLinear, *place, useNearestNeighborExtrapolator=True
    )
    second = sitk.Resample(moving, first, centred, useNearestNeighborExtrapolator=True)
    field = convex_adam_pt(first, second, dtype=torch.float32)

    def move(points):
        indices = np.array([first.TransformPhysicalPointToContinuousIndex(p) for p in points]).T[
            ::-1
        ]
        moved = indices + [
            map_coordinates(field[..., a], indices, order=1, mode="nearest") for a in range(3)
        ]
        places = [first.TransformContinuousIndexToPhysicalPoint(index) for index in moved[::-1].T]
        return np.array([centred.TransformPoint(place) for place in places])

    return move


PEERS = {"elastix": elastix, "ants": ants, "convexadam": convexadam}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    for name in ("fixed", "moving", "points", "moved", "--mask"):
        parser.add_argument(name)
    parser.add_argument("--contrasts", action="store_true", help="the scans' contrasts differ")
    parser.add_argument("--placed", action="store_true", help="start from the scans as placed")
    parser.add_argument("--rigid", action="store_true")
    parser.add_argument("--grid", type=float, default=16)
    parser.add_argument("--bending", type=float, default=100)
    parser.add_argument("--iterations", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=5000)
    arguments = parser.parse_args()
    mapping = PEERS[arguments.peer](arguments)
    started = time.perf_counter()
    np.save(arguments.moved, mapping(np.load(arguments.points)))
    print(time.perf_counter() - started)
