import pickle

import imageio_ffmpeg
import numpy as np
import pandas as pd
import pytest
import torch

from offline_dqn import UserError, load_policy, make_env
from offline_dqn.cli.config import compose
from offline_dqn.runs.settings import EvaluateSettings
from offline_dqn.training.evaluation import Match
from offline_dqn.training.rescoring import evaluate


def test_a_policy_scores_in_gymnasium_as_it_does_here(trained):
    policy = load_policy(trained.folder)
    for ours in Match(policy.protocol.name, episodes=2, seed=5, epsilon=0).play(policy):
        with make_env(policy.protocol) as env:
            env.unwrapped.ale.setInt("random_seed", ours.emulator_seed)
            env.unwrapped.load_game()
            (observation, _), actions, score, done = env.reset(), [], 0, False
            while not done:
                actions.append(policy(observation))
                observation, reward, terminated, truncated, _ = env.step(actions[-1])
                score, done = score + reward, terminated or truncated
        assert (actions, score) == (ours.actions.tolist(), ours.score)


def test_wrong_observations_are_refused(trained):
    with pytest.raises(UserError, match="uint8 stacks"):
        trained.policy(np.zeros((4, 84, 84), np.float32))


def test_loading_a_policy_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weights": Payload()}, tmp_path / "zipped.pt")
    (tmp_path / "bare.pt").write_bytes(pickle.dumps(Payload(), protocol=2))
    for name in ("zipped.pt", "bare.pt"):
        with pytest.raises(UserError, match=name):
            load_policy(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_evaluate_repeats_the_runs_score_and_records_a_video(trained, tmp_path, capsys):
    video = tmp_path / "mon jeu.mp4"
    keys = {"policy": str(trained.folder), "episodes": 3, "video": str(video)}
    evaluate(EvaluateSettings.check(compose("evaluate", keys)))
    assert f"episode_scores: {trained.result['episode_scores']}" in capsys.readouterr().out
    steps = pd.read_csv(trained.folder / "episodes.csv").query("updates == 24").steps.iloc[0]
    assert imageio_ffmpeg.count_frames_and_secs(video)[0] == steps + 1


def test_a_damaged_policy_is_named(trained, tmp_path):
    content = bytearray((trained.folder / "policy.pt").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "flipped.pt").write_bytes(content)
    with pytest.raises(UserError, match=r"flipped\.pt is damaged"):
        load_policy(tmp_path / "flipped.pt")
