"""On torch's meta device, a value read back to the host, or a tensor left behind, is an error."""

import io

import numpy as np
import pytest
import torch

from helpers import textured_pair
from organmotion.geometry.grid import Grid
from organmotion.heart.building.from_scan import build_heart
from organmotion.heart.networks.anatomy_network import AnatomyNetwork, AnatomySettings
from organmotion.heart.networks.live_network import LiveNetwork, LiveSettings
from organmotion.heart.networks.shape_network import ShapeNetwork, ShapeSettings
from organmotion.heart.representation.heart_grid import HeartGrid, MeshSamples
from organmotion.heart.representation.outlines import Outlines
from organmotion.heart.representation.shape_evidence import ShapeEvidence
from organmotion.heart.representation.slice_planes import Planes
from organmotion.registration.body.likeness import Carried, Likeness
from organmotion.registration.clouds.appearance import Appearance
from organmotion.registration.clouds.cloud import Cloud
from organmotion.registration.kernels.gpu import TorchKernels
from organmotion.registration.learned.cascade import Cascade, CascadeSettings
from organmotion.registration.solver import optimise
from organmotion.registration.solver.schedules import VESSELS, Level
from organmotion.registration.solver.terms import Guides, Splatting, Springs
from organmotion.training.engine.loop import Optimiser
from organmotion.training.motion.examples import Example
from organmotion.training.motion.guided_slices import guided_loss
from organmotion.training.motion.motion_loss import motion_loss
from organmotion.training.shape.slices import slice_task


@pytest.fixture(params=["meta", pytest.param("cuda", marks=pytest.mark.cuda)])
def elsewhere(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    return torch.device(request.param)


@pytest.fixture
def pair():
    points = np.random.default_rng(0).normal(0, 25, (2, 500, 3))
    return tuple(Cloud(each, np.ones(500)) for each in points)


def learns(network, loss, device):
    loss.backward()
    moved = [weight.grad.device.type for weight in network.parameters() if weight.grad is not None]
    Optimiser(network, 0.1).step(0.01)
    return set(moved) == {device.type}


def test_the_optimiser_and_the_splat_never_leave_the_device(pair, elsewhere):
    kernels, control = TorchKernels(elsewhere.type), Grid.centred((0, 0, 0), (9, 9, 9), 25)
    scans = [Appearance.of(scan) for scan in textured_pair(np.asarray, size=16)]
    ends, others = (cloud.points for cloud in pair)
    terms = [
        Splatting(pair, 8, 0.5, kernels),
        Likeness(Carried.of(*scans, 5, np.eye(3), 500), 1, kernels),
        Guides(ends, others, 1, kernels),
        Springs(ends, others, np.ones(500), kernels),
    ]
    level, field = Level(8, 8, 25, 3, 1), kernels.zeros((9, 9, 9, 3))
    objective = optimise.Objective(terms, VESSELS, control, kernels, (field, 0.1))
    found = optimise._descend(objective, objective.smoothness, level, field)
    assert found.device.type == elsewhere.type


def test_a_cascades_stage_splats_and_learns_on_the_device(pair, elsewhere):
    cascade = Cascade(CascadeSettings([(20, 16, 9)], True, 3)).to(elsewhere)
    assert learns(cascade, cascade([pair])[0].field.abs().mean(), elsewhere)


def test_the_u_nets_learn_on_the_device(elsewhere):
    shape, live = (
        ShapeNetwork(ShapeSettings()).to(elsewhere),
        LiveNetwork(LiveSettings()).to(elsewhere),
    )
    pixels, truth = (
        torch.rand(2, 32, 32, device=elsewhere),
        torch.rand(2, 4, 32, 32, device=elsewhere),
    )
    flags = torch.tensor([True, False], device=elsewhere)
    assert learns(
        shape.unet, slice_task(shape.unet, None, None).loss([pixels, flags, truth]), elsewhere
    )
    assert learns(
        live.reader, guided_loss(live.reader, [pixels, truth[:, 1:], truth, flags]), elsewhere
    )


def test_the_graph_and_motion_networks_learn_on_the_device(beating, networks, elsewhere):
    heart = build_heart(beating.frame(0)[0], networks)
    classes = networks.shape.unet.read(heart.crop.array)[0]
    outlines, graph = (
        Outlines.from_classes(classes),
        AnatomyNetwork(AnatomySettings()).to(elsewhere),
    )
    answer = graph(ShapeEvidence.of(outlines.solid(), heart.crop.grid))
    assert learns(graph, sum(part.mean() for part in answer), elsewhere)

    cpu, samples = torch.device("cpu"), MeshSamples.of(heart.mesh, heart.mesh.surfaces(), 100)
    control, planes = (
        HeartGrid(samples, heart.mesh.points, 12, cpu),
        Planes.of(outlines, np.tile(np.eye(3, 4), (len(classes), 1, 1)), 8, cpu),
    )
    message, three = io.BytesIO(), torch.ones(3)
    torch.save(
        Example(
            control, planes, three, planes, torch.rand(3, 200, 3), three, control.probes, three
        ),
        message,
    )
    example = torch.load(io.BytesIO(message.getvalue()), elsewhere, weights_only=False)
    motion = LiveNetwork(LiveSettings()).motion.to(elsewhere)
    assert learns(motion, motion_loss(motion, example, 0.2), elsewhere)
