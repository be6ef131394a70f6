import numpy as np
import pytest
import yaml
from support import episode, run

from offline_dqn import load_dataset
from offline_dqn.analysis.dataset_plot import plot_dataset
from offline_dqn.data.description import describe
from offline_dqn.envs.environment import GymEnvironment, Observations
from offline_dqn.storage.episode import Header
from offline_dqn.storage.writer import write_dataset


def test_describe_counts_what_is_there(mdp):
    found = describe(mdp)
    assert (found["transitions"], found["endings"]) == (15, {"game_over": 6})
    assert found["action_shares"] == [0.8, 0.2, 0]
    assert found["scores"]["mean"] == pytest.approx((3 + 0.3 - 1) / 6, abs=0.005)
    coverage = found["coverage"]
    assert (coverage["distinct_states"], coverage["distinct_state_actions"]) == (3, 6)


def test_the_command_prints_and_draws(breakout, tmp_path):
    output = run("describe", f"dataset={breakout.path}", f"plot={tmp_path}/a b.png").stdout
    assert yaml.safe_load(output)["content_hash"] == breakout.content_hash
    assert (tmp_path / "a b.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("shape", "dtype"), [((4,), "float32"), ((128,), "uint8"), ((7, 7, 3), "uint8")]
)
def test_any_environment_is_described(tmp_path, shape, dtype):
    kind = Observations(frame_shape=shape, dtype=dtype)
    frames = np.stack([kind.blank_frame() + n % 2 for n in range(5)])
    header = Header(protocol=GymEnvironment(env=None, frames=kind), num_actions=2)
    with write_dataset(tmp_path / "$_$.h5", header) as file:
        file.add(episode(frames[:4], [0, 1, 1, 1], [2.5] * 4, frames[4], True))
    dataset = load_dataset(tmp_path / "$_$.h5")
    found = yaml.safe_load(yaml.safe_dump(describe(dataset)))
    assert (found["env"], found["observations"], found["scores"]["mean"]) == (
        "unknown",
        str(kind),
        10,
    )
    assert found["coverage"]["distinct_states"] == 2
    plot_dataset(dataset, found, tmp_path / "plot.svg")
    assert "episode 0" in (tmp_path / "plot.svg").read_text()
