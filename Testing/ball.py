"""An organ that is no heart: a ball that follows the bright spot in a slice."""

import numpy as np

from helpers import blobs
from organmotion.errors import InputError, UselessSlicesError
from organmotion.geometry.grid import Grid
from organmotion.geometry.rigid import Rigid
from organmotion.live.protocol import Estimate, Localised
from organmotion.meshing.label_map import mesh_labels
from organmotion.verdict import Verdict

PLANE = Grid.centred((0, 0, 0), (61, 61, 1), 2)


def ball_at(centre, grid=PLANE):
    return blobs([centre], [20], grid)


class BallTracker:
    name, signals, device = "ball", ("depth_mm",), "cpu"

    def __init__(self):
        labels = ball_at((0, 0, 0), Grid.centred((0, 0, 0), (24, 24, 24), 2))
        self.organ, self.centre = mesh_labels(labels, labels.grid), np.zeros(3)
        self.surfaces, self.structures = self.organ.mesh.surfaces(), {"core": 1}
        self.verdict, self.prepared, self.wall = Verdict(), False, self.surfaces.triangles

    def settings(self):
        return {"modes": 3}

    def prepare(self):
        self.prepared = True

    def check_signal(self, name, value):
        if value < 0:
            raise InputError("is no depth.")

    def start_feed(self):
        return self

    def observe(self, image):
        if not image.array.any():
            raise UselessSlicesError("shows_no_ball", "is empty.")
        return image.points_where(image.array > 0).mean(axis=0)

    def fit(self, weighted, signals, new):
        shift = weighted[-1][0] + (0, 0, signals.get("depth_mm", 0))
        blind = None if signals else PLANE.normal
        return Estimate(self.organ.mesh.points + shift, shift, blind, 0.0, len(weighted))

    def localise(self, images):
        return Localised(Rigid(shift=self.observe(images[0])), 1.0, images)

    def alignment_picture(self, found):
        return np.full((4, 6, 3), 255.0)
