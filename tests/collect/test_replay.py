import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from offline_dqn.data import online_replay
from offline_dqn.data.row_choice import WeightedRows
from offline_dqn.data.sampler import Sampler
from offline_dqn.envs.environment import GymEnvironment, Observations
from offline_dqn.storage.recorder import Recorder, Stretch

CPU, GAMMA = torch.device("cpu"), 0.9


def random_play(rng, moves, lanes):
    """A frame says which move and lane it is from. Some episodes are abandoned."""
    game_over, time_limit, life_lost, abandoned = rng.random((4, moves, lanes)) < 0.07
    begins = np.ones((moves, lanes), bool)
    for move in range(moves):
        if move:
            begins[move] = game_over[move - 1] | time_limit[move - 1] | abandoned[move]
        for flags in (game_over, time_limit, life_lost):
            flags[move] &= ~begins[move]
    frames = 1 + np.moveaxis(np.indices((moves, lanes), np.float32), 0, -1)
    numbers = np.where(begins, -1, (~begins).cumsum().reshape(moves, lanes) - 1)
    actions, rewards = rng.integers(5, size=begins.shape), rng.integers(-2, 3, begins.shape)
    seeds = np.tile(np.arange(lanes), (moves, 1))
    flags = game_over, time_limit, life_lost
    return Stretch(begins, actions, rewards * ~begins * 1.0, frames, *flags, seeds, numbers)


def in_pieces(rng, play):
    cuts = np.unique(rng.integers(1, len(play.begins), 6))
    return [Stretch(*piece) for piece in zip(*(np.split(c, cuts) for c in play), strict=True)]


def following_moves(play, time, lane, ends):
    """The moves of that lane after `time`, up to where its returns end."""
    moves = []
    for move in range(time + 1, len(play.begins)):
        if play.begins[move, lane]:
            break
        moves.append(move)
        if ends[move, lane]:
            break
    return moves


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    lanes=st.integers(1, 3),
    n_step=st.integers(1, 4),
    stack=st.sampled_from([1, 4]),
    capacity=st.integers(1, 300),
    lives=st.booleans(),
)
def test_the_ring_holds_the_latest_true_transitions(seed, lanes, n_step, stack, capacity, lives):
    rng, total = np.random.default_rng(seed), 70
    play = random_play(rng, total, lanes)
    frames = Observations(frame_shape=(2,), dtype="float32", stack=stack)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(online_replay, "SPARE_TILE_BYTES", 0)  # old tiles go again and again
        ring = online_replay.Replay(
            GymEnvironment(env=None, frames=frames), capacity, lanes, n_step, GAMMA, CPU, lives
        )
        choice = WeightedRows(len(ring.memory), 0, CPU)
        for piece in in_pieces(rng, play):
            ring.add(piece, choice)
            ring.load_state_dict(ring.state_dict())
    ends = play.game_over | (play.life_lost & lives)
    newest = total - 1 - n_step
    expected = {
        (time, lane)
        for time in range(max(0, newest - -(-capacity // lanes) + 1), newest + 1)
        for lane in range(lanes)
        if not (ends[time, lane] or play.begins[time + 1, lane])
    }
    rows = choice.tensors()[1].flatten().nonzero()[:, 0]
    assert len(rows) == len(expected)
    if not expected:
        return
    batch = Sampler([ring.memory], n_step, GAMMA).batch(rows)
    for index, observation in enumerate(batch.observations.reshape(-1, stack, 2).long() - 1):
        time, lane = observation[-1].tolist()
        expected.remove((time, lane))
        start = np.flatnonzero(play.begins[: time + 1, lane])[-1]
        shown = [each if each >= start else -1 for each in range(time - stack + 1, time + 1)]
        assert observation[:, 0].tolist() == shown
        moves = following_moves(play, time, lane, ends)
        earned = play.rewards[moves, lane] * GAMMA ** np.arange(len(moves))
        last = moves[:n_step][-1]
        assert batch.actions[index] == play.actions[time + 1, lane]
        assert batch.rewards[index].item() == pytest.approx(earned[:n_step].sum(), abs=1e-5)
        assert batch.returns_to_go[index].item() == pytest.approx(earned.sum(), abs=1e-4)
        discount = GAMMA ** (last - time) * (not ends[last, lane])
        assert batch.discounts[index].item() == pytest.approx(discount)
        assert batch.next_observations[index].flatten()[-2:].tolist() == [last + 1, lane + 1]


@given(seed=st.integers(0, 999), lanes=st.integers(1, 4))
@settings(max_examples=30)
def test_the_recorder_gives_every_transition_once_in_starting_order(seed, lanes):
    rng = np.random.default_rng(seed)
    play, episodes = random_play(rng, 60, lanes), []
    recorder = Recorder(Observations(frame_shape=(2,), dtype="float32"))
    for piece in in_pieces(rng, play):
        episodes += recorder.add([piece])
        recorder.load_state_dict(recorder.state_dict())
    episodes += recorder.finish()
    starts, numbers = [episode.start_step for episode in episodes], []
    assert starts == sorted(starts)
    for episode in episodes:
        time, lane = episode.observations[0].astype(int) - 1
        moves = following_moves(play, time, lane, play.game_over)
        assert play.begins[time, lane]
        assert episode.start_step == play.numbers[moves[0], lane]
        assert episode.actions.tolist() == play.actions[moves, lane].tolist()
        assert episode.rewards.tolist() == play.rewards[moves, lane].tolist()
        assert episode.final_observation.tolist() == play.frames[moves[-1], lane].tolist()
        assert (episode.terminal, episode.emulator_seed) == (play.game_over[moves[-1], lane], lane)
        numbers += play.numbers[moves, lane].tolist()
    assert sorted(numbers) == list(range(play.numbers.max() + 1))
