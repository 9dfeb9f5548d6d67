import json
from dataclasses import asdict

import pytest

from organmotion.errors import InputError
from organmotion.heart.networks.anatomy_network import AnatomySettings
from organmotion.heart.networks.live_network import LiveSettings
from organmotion.heart.networks.motion_network import MotionNetwork, MotionSettings
from organmotion.heart.networks.shape_network import ShapeNetwork, ShapeSettings
from organmotion.models.folder import BUNDLED, REGISTRATION_KINDS
from organmotion.registration.learned.cascade import CascadeSettings
from organmotion.training.engine.recipe import Recipe

SETTINGS = {
    "shape": ShapeSettings,
    "anatomy": AnatomySettings,
    "motion": MotionSettings,
    "live": LiveSettings,
}
SETTINGS |= dict.fromkeys(REGISTRATION_KINDS, CascadeSettings)


@pytest.mark.parametrize("kind", SETTINGS)
def test_each_bundled_model_is_what_its_recipe_says(kind):
    record, recipe = json.loads((BUNDLED / kind / "model.json").read_text()), Recipe.of(kind, kind)
    assert asdict(recipe.settings(SETTINGS[kind])) == asdict(SETTINGS[kind](**record["settings"]))
    for stage, trained in record["training"]["stages"].items():
        if record["training"].get("started_from"):
            # It was fine-tuned, and its card says how.
            break
        schedule = recipe.schedule(stage)
        assert (schedule.steps, schedule.rate) == (trained["steps"], trained["rate"])


def test_the_paper_size_recipes_build_their_networks():
    shape, motion = (Recipe.of(k, "paper-size").settings(SETTINGS[k]) for k in ("shape", "motion"))
    assert ShapeNetwork(shape).unet.levels[-1].encode[0].out_channels == 320
    assert MotionNetwork(motion).gru.hidden_size == 128


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[settings", "not a TOML file"),
        ("[unet]\nsteps = 5", "unet is not one of the tables"),
        ("[motion]\nstep = 5", "not step"),
        ("efort = 2", "efort is not one of"),
        ("[settings]\niterations = 0.5", "iterations must be positive"),
        ("[settings]\nnode_spacing_mm = 0", "node_spacing_mm must be positive"),
    ],
)
def test_a_mistyped_recipe_is_refused(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Recipe.of("motion", tmp_path / "recipe.toml").settings(MotionSettings)
