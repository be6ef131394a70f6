import os
import tempfile

import hypothesis
import pytest
import torch
from support import collect_file, mdp_episodes, write_episodes

from offline_dqn import fit

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def private_folders():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OFFLINE_DQN_CACHE"] = f"{folder}/cache"
        os.environ["MINARI_DATASETS_PATH"] = f"{folder}/minari"
        yield


@pytest.fixture(scope="session")
def breakout(tmp_path_factory):
    """Random play, with rewards and all three kinds of ending."""
    out = tmp_path_factory.mktemp("data") / "breakout.h5"
    options = {"protocol.max_episode_steps": 160, "emulators": 2}
    return collect_file(out, game="breakout", policy="random", steps=1001, **options)


@pytest.fixture(scope="session")
def mdp(tmp_path_factory):
    return write_episodes(tmp_path_factory.mktemp("data") / "mdp.h5", mdp_episodes(), num_actions=3)


@pytest.fixture(scope="session")
def trained(breakout, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    return fit(breakout, out=out, updates=24, threads=1, eval={"episodes": 3, "points": 2})
