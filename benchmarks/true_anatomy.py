"""Anatomy error on the test hearts of `whole_hearts`: as sliced, with breath-holds, and with views.

Then the holes and pinches in the meshes of all ACDC patients.
"""

import numpy as np
import torch
from scipy import ndimage

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.building.breath_holds import off_the_line
from organmotion.heart.building.build import build
from organmotion.heart.building.from_scan import Outlined
from organmotion.heart.measures.metrics import surface_distances, surface_faults
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.crop import window
from organmotion.heart.representation.long_axis_planes import LONG_AXES, long_axis_grid
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.slice_planes import Planes
from organmotion.io.data_sets.acdc import acdc_frames
from organmotion.io.images import read_image
from organmotion.meshing.slice_placement import placement
from organmotion.training.anatomy.true_hearts import short_axes

from common import DATA, row

TEST_HEARTS, OFFSETS_MM = (3, 9, 15), (0, 2.5, 5, 7.5)


def true_views(truth, centre, crop):
    """The two- and four-chamber outlines, as a faultless reader would give them."""
    planes = [
        window(crop, long_axis_grid(centre, crop.direction, view), np.zeros(3))
        for view in LONG_AXES
    ]
    labels = np.concatenate([truth.nearest(plane).array for plane in planes])
    outlines = Outlines.from_classes((labels[:, None] == np.arange(4)[:, None, None]).astype("f4"))
    return Planes.of(
        outlines, np.stack([placement(p, crop) for p in planes]), 6, torch.device("cpu")
    )


def errors(hearts, networks, breaths_mm=(0, 0), align=True, views=False):
    """Slices are shifted at random by the first of `breaths_mm`, and one in five by the second."""
    rng, found = np.random.default_rng(0), []
    for truth in hearts:
        axes, centre = short_axes(truth), truth.points_where(truth.array == 3).mean(axis=0)
        for offset in OFFSETS_MM:
            stack = truth.nearest(
                Grid.centred(centre + offset * axes[:, 2], (140, 140, 16), (1.5, 1.5, 10), axes)
            )
            for pixels in stack.array:
                size = breaths_mm[int(rng.random() < 0.2)] / 1.5
                pixels[:] = ndimage.shift(pixels, rng.normal(0, size, 2), order=0)
            outlined = Outlined.by_labels(stack, stack)
            offsets = off_the_line(outlined.outlines) if align else None
            planes = true_views(truth, centre, outlined.crop.grid) if views else None
            distances = surface_distances(outlined.heart(networks, offsets, planes).mesh, truth)
            found.append([distances.mean(), np.percentile(distances, 99, axis=1).mean()])
    return np.mean(found, axis=0).tolist()


if __name__ == "__main__":
    networks, folder = Networks(), DATA / "cardiac"
    maps = [read_image(folder / "whole_hearts" / f"heart{n:02d}.nii.gz") for n in TEST_HEARTS]
    hearts = [Image(each.array * (each.array <= 3), each.grid) for each in maps]
    row("Slices", "Mean, mm", "99th percentile, mm")
    row("As cut", *errors(hearts, networks))
    row("With two long-axis views", *errors(hearts, networks, views=True))
    for title, breaths in (
        ("One in five shifted by 5 mm", (0.5, 5)),
        ("All shifted by 3 mm", (3, 3)),
    ):
        for align in (True, False):
            row(
                f"{title}, {'aligned' if align else 'left'}",
                *errors(hearts, networks, breaths, align),
            )
    scans = (
        read_image(acdc_frames(patient)[0][0]) for patient in sorted((folder / "acdc").iterdir())
    )
    faults = [
        surface_faults(build(("scan", scan), None, networks).organ.mesh.surfaces())
        for scan in scans
    ]
    row("ACDC hearts, and those with a hole or a pinch", len(faults), np.count_nonzero(faults))
