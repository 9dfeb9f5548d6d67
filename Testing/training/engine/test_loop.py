import subprocess
import sys
from pathlib import Path

import pytest
import torch

TOY = Path(__file__).with_name("toy.py")


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    text = "[settings]\nunet_channels = [8, 8]\n[unet]\nsteps = {}\nbatches = 2"
    return lambda steps: (tmp_path / "recipe.toml").write_text(text.format(steps))


def weights(out, *words, launcher=()):
    """In full precision, from the checkpoint, and what the run printed."""
    printed = subprocess.check_output([sys.executable, *launcher, TOY, out, *words], text=True)
    (checkpoint,) = (out / "checkpoints").glob("*.pt")
    return torch.load(checkpoint)["network"], printed


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path):
    recipe(420)
    with subprocess.Popen(
        [sys.executable, TOY, tmp_path / "a"], stdout=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stdout if float(line.split()[1]) > 0.5)
        run.kill()
    assert not (tmp_path / "a" / "weights.safetensors").exists()
    resumed, printed = weights(tmp_path / "a")
    assert len(printed.splitlines()) < 230
    torch.testing.assert_close(resumed, weights(tmp_path / "b")[0], rtol=0, atol=0)


def test_two_processes_learn_what_one_does_and_another_seed_does_not(recipe, tmp_path):
    recipe(30)
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"
    torchrun += "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"
    alone, together = weights(tmp_path / "one")[0], weights(tmp_path / "two", launcher=torchrun)[0]
    torch.testing.assert_close(together, alone, rtol=1e-4, atol=1e-5)
    assert not torch.allclose(
        weights(tmp_path / "other", "1")[0]["head.weight"], alone["head.weight"], atol=0.01
    )
