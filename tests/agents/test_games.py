"""One network over games with different actions."""

import numpy as np
import pytest
import torch
from corridor import OWN, assert_onnx_agrees, learner_on
from support import mdp_episodes, mdp_stacks, write_episodes

from offline_dqn import UserError
from offline_dqn.agents.algorithm import Algorithm
from offline_dqn.agents.policy import read_policy
from offline_dqn.agents.target import Target

BREAKOUT_ACTIONS = [0, 1, 3, 4]
IN_NEITHER_GAME = 17


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    sizes = {"breakout": 4, "pong": 6}
    return [write_episodes(folder / f"{g}.h5", mdp_episodes(), n, g) for g, n in sizes.items()]


@torch.no_grad()
def favour(network, action):
    """Make every output for `action` by far the largest."""
    if hasattr(network, "output"):
        network.output.bias.view(18, -1)[action] += 50
    if hasattr(network, "logits"):
        if network.logits.bias is None:
            network.logits.bias = torch.nn.Parameter(torch.zeros(18))
        network.logits.bias[action] += 50


@pytest.mark.parametrize("algo", ["dqn", "cql", "calql", "bcq", "iql", "crr", "bc", "dt"])
def test_an_illegal_action_changes_no_loss_and_no_decision(games, algo):
    keys = (
        {"dueling": False}
        | OWN.get(algo, {})
        | ({"algo.logit_penalty": 0} if algo == "bcq" else {})
    )
    learner, policy = learner_on(games, algo, **keys)
    batch = learner.sampler.batch(
        torch.arange(len(learner.sampler))[
            learner.sampler.memories[0].kinds == learner.sampler.memories[0].kinds[0]
        ]
    )

    def look():
        loss = policy.algorithm.loss(policy.network, Target(policy.network), batch).per_sample
        actor = policy.for_game("breakout").actor(3)
        actions, _ = actor(mdp_stacks(), np.zeros(3), np.full(3, -1))
        return (
            loss,
            policy.network.decide_logged(batch).preferences.argmax(1),
            torch.tensor(actions),
        )

    before = look()
    favour(policy.network, IN_NEITHER_GAME)
    torch.testing.assert_close(look(), before)
    favour(policy.network, 3)
    assert look()[2].tolist() == [BREAKOUT_ACTIONS.index(3)] * 3


def test_a_saved_policy_plays_each_game_with_that_games_actions(games, tmp_path):
    policy = learner_on(games, "bcq")[1]
    favour(policy.network, 11)  # Pong's fifth action, which Breakout lacks
    policy.save(tmp_path / "policy.pt")
    policy = read_policy(tmp_path / "policy.pt")
    assert [game.name for game in policy.environments] == ["breakout", "pong"]
    assert policy.for_game("ALE/Pong-v5")(mdp_stacks()[0]) == 4
    assert policy.for_game("breakout").decide(mdp_stacks())[1].shape == (3, 4)
    assert_onnx_agrees(policy.for_game("breakout"), mdp_stacks(), tmp_path)
    with pytest.raises(UserError, match="for_game"):
        policy(mdp_stacks())
    with pytest.raises(UserError, match="breakout, pong"):
        policy.for_game("qbert")


def test_an_algorithm_that_does_not_mask_is_refused(games):
    with pytest.raises(UserError, match="only_legal"):
        learner_on(games, "dqn", kind=Algorithm)
