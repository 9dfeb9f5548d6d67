"""Each job on the CPU and on a CUDA GPU, in a warm process. It needs no data folder."""

import time
from itertools import count

import numpy as np
import torch

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Image
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.networks.loader import Networks
from organmotion.heart.representation.long_axis_planes import long_axis_grid
from organmotion.heart.tracking.cine import analyse_cine
from organmotion.heart.tracking.live_tracker import LiveHeartTracker
from organmotion.live.feed.inbox import Batch
from organmotion.live.feed.items import Slices, When
from organmotion.live.follower import Follower
from organmotion.phantoms.heart import HeartPhantom
from organmotion.phantoms.lungs import lung_phantom
from organmotion.progress import Progress
from organmotion.registration.clouds.prepare import ScanInput, prepare_pair
from organmotion.registration.register import SolverSettings, register

DEVICES = ("cpu", "cuda")


def heart_jobs(device):
    phantom, networks = HeartPhantom(3), Networks(device)
    cine, _ = phantom.cine(20)
    heart = build_heart(cine.frames()[0], networks)
    follower, turns = Follower(LiveHeartTracker(heart, networks)), count()
    long_axis = long_axis_grid(np.array([0, 0, 40]), heart.crop.grid.direction, "4ch")
    grids = [phantom.grid.slice(5), long_axis]
    images = [phantom.view(grids[n % 2], np.sin(np.pi * n / 20) ** 2) for n in range(20)]

    def shape():
        mesh = build_heart(cine.frames()[0], networks).mesh
        return f"LV {mesh.surfaces().volume_ml(mesh.points, 3):.1f} ml"

    def whole_cine():
        results = analyse_cine(("cine", cine), networks, Progress()).results()
        return f"EF {results['lv_ef_percent']:.1f}%"

    def feed():
        volumes = []
        for image in images * 5:
            slices = Slices(When(next(turns) / 25, 0), image)
            points = follower.follow(Batch([slices], [])).update.points
            volumes.append(surfaces.volume_ml(points, 3))
        return f"ESV {min(volumes):.1f} ml"

    surfaces = heart.mesh.surfaces()
    return {"A heart's shape": shape, "A cine of 20 frames": whole_cine, "100 live updates": feed}


def organs(seed):
    rng, grid = np.random.default_rng(seed), Grid.centred((0, 0, 0), (130, 100, 80), 2.5)
    labels, points = np.zeros(grid.shape, np.uint8), grid.points()
    for label, place in enumerate(np.ndindex(3, 2, 2), 1):
        centre = (np.array(place) - (1, 0.5, 0.5)) * 90 + rng.normal(0, 5, 3)
        labels[np.linalg.norm((points - centre) / rng.uniform(20, 36, 3), axis=-1) < 1] = label
    return ScanInput(Image(labels, grid))


def registration_jobs(device):
    phantom = lung_phantom(3)
    lungs = prepare_pair(ScanInput(phantom.fixed), ScanInput(phantom.moving))
    abdomens = prepare_pair(organs(0), organs(1))

    def lung_job(method):
        transform = register(*lungs, SolverSettings(method, device=device)).transform
        misses = transform(phantom.fixed_landmarks) - phantom.moving_landmarks
        return f"TRE {np.linalg.norm(misses, axis=1).mean():.2f} mm"

    def organ_job():
        return f"overlap {register(*abdomens, SolverSettings(device=device)).report['overlap']:.3f}"

    methods = ("optimise", "multistep", "adapt")
    jobs = {f"Lung CTs, `{method}`": lambda method=method: lung_job(method) for method in methods}
    return jobs | {"Twelve organs": organ_job}


def timed(job):
    """The median of three runs, after one to warm up."""
    result, seconds = job(), []
    for _ in range(3):
        started = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - started)
    return f"{np.median(seconds):.2f} s, {result}"


if __name__ == "__main__":
    print(f"| Job | CPU, {torch.get_num_threads()} threads | {torch.cuda.get_device_name()} |")
    for make in (heart_jobs, registration_jobs):
        jobs = [make(device) for device in DEVICES]
        for name in jobs[0]:
            print(f"| {name} | {' | '.join(timed(own[name]) for own in jobs)} |", flush=True)
