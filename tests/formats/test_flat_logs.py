"""The same episodes must come out of flat arrays, however they were saved, and no others."""

import ale_py
import gymnasium
import h5py
import numpy as np
import pytest
import torch
from formats.logs import (
    HINTS,
    STEPS,
    arrays_of,
    assert_all_happened,
    next_frames,
    notes_of,
    played,
    run_convert,
    save,
    stacks_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_episodes

from offline_dqn import UserError, load_dataset
from offline_dqn.envs.emulator import Emulators


@pytest.fixture(scope="module")
def arrays():
    return arrays_of(played())


def renamed(arrays, **names):
    return dict.fromkeys(names) | {new: arrays[old] for old, new in names.items()}


def for_each_row(values):
    return np.repeat(values, [len(each) for each in played()])


def with_spare_rows(arrays, count=300):
    return {name: np.concatenate([v, np.zeros_like(v[:count])]) for name, v in arrays.items()}


def with_padding(arrays):
    starts = np.flatnonzero(np.roll(arrays["terminals"] | arrays["timeouts"], 1))
    return {name: np.insert(values, starts.repeat(3), 0, 0) for name, values in arrays.items()}


def untimed(**evidence):
    return {"timeouts": None} | evidence


WAYS = {
    "plain": lambda a: {},
    "channel first": lambda a: {"observations": a["observations"][:, None]},
    "channel last": lambda a: {"observations": a["observations"][..., None]},
    "flattened": lambda a: {"observations": a["observations"].reshape(-1, 84 * 84)},
    "stacks first": lambda a: {"observations": stacks_of(a["observations"])},
    "stacks last": lambda a: {"observations": np.moveaxis(stacks_of(a["observations"]), 1, 3)},
    "scaled floats": lambda a: {"observations": a["observations"] / np.float32(255)},
    "columns": lambda a: {name: a[name][:, None] for name in ("actions", "rewards", "terminals")},
    "floats": lambda a: {name: a[name] * 1.0 for name in ("actions", "terminals", "timeouts")},
    "one-hot": lambda a: {"actions": np.asfortranarray(np.eye(4)[a["actions"]])},
    "gymnasium": lambda a: renamed(
        a, observations="obs", terminals="terminateds", timeouts="truncations"
    ),
    "capitals": lambda a: renamed(a, observations="States", rewards="REWARD", timeouts="Time_Outs"),
    "infos": lambda a: renamed(a, timeouts="infos/TimeLimit.truncated"),
    "dones": lambda a: {"terminals": None, "dones": a["terminals"] | a["timeouts"]},
    "discounts": lambda a: {"terminals": None, "discounts": 0.99 * ~a["terminals"]},
    "both names": lambda a: {"terminated": a["terminals"]},
    "raw beside clipped": lambda a: {"rewards": a["rewards"] * 0, "raw_rewards": a["rewards"]},
    "no last flag": lambda a: {"timeouts": np.append(a["timeouts"][:-1], False)},
    "spare rows": with_spare_rows,
    "spare rows of not_done": lambda a: (
        with_spare_rows(a | {"not_done": ~a["terminals"]}) | {"terminals": None}
    ),
    "spare rows of a counter": lambda a: with_spare_rows(
        a | WAYS["timesteps"](a) | {"timeouts": a["timeouts"]}
    ),
    "a mask of written rows": lambda a: WAYS["dones"](a) | {"mask": np.ones(len(a["actions"]))},
    "a clock": lambda a: {
        "infos/t": np.linspace(0, 9, len(a["actions"])),
        "game": np.bytes_("atari"),
    },
    "a group each": lambda a: (
        dict.fromkeys(a)
        | {
            f"data/demo_{8 + number}/{name}": values
            for number, each in enumerate(played())
            for name, values in arrays_of([each]).items()
        }
    ),
    "padding": with_padding,
    "episode ids": lambda a: untimed(episode_id=for_each_row(np.arange(len(played())))),
    "starts": lambda a: untimed(is_first=np.roll(a["terminals"] | a["timeouts"], 1)),
    "lengths": lambda a: untimed(episode_lengths=[len(each) for each in played()]),
    "stops": lambda a: untimed(done_idxs=np.cumsum([len(each) for each in played()])),
    "timesteps": lambda a: untimed(t=np.concatenate([np.arange(len(e)) + 1 for e in played()])),
    "lengths in frames": lambda a: {"episode_lengths": [4 * len(each) + 9 for each in played()]},
    "lengths with final frames": lambda a: {"lengths": [len(each) + 1 for each in played()]},
    "when each was played": lambda a: {"step": for_each_row(1000 * np.arange(len(played())))},
    "settings": lambda a: {"time_limit": 27_000, "discount": 0.99, "episodes": len(played())},
    "gamma beside dones": lambda a: WAYS["dones"](a) | {"discount": a["rewards"] * 0 + 0.99},
    "only next frames": lambda a: untimed(next_obs=next_frames(played())),
    "only stacks": lambda a: untimed(
        observations=np.concatenate([stacks_of(each.observations) for each in played()])
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_ways_to_save(arrays, tmp_path, way):
    suffix = ".npz" if way == "one-hot" or len(way) % 2 else ".h5"
    imported = load_dataset(save(tmp_path / f"log{suffix}", arrays | WAYS[way](arrays)), **HINTS)
    assert_same_episodes(imported.episodes(), played(), STEPS)
    assert imported.has_final_observation.any() == (way == "only next frames")


def test_arrays_in_memory_are_read_as_their_file_is(arrays, tmp_path):
    from_file = load_dataset(save(tmp_path / "log.h5", arrays), **HINTS)
    mixed = {"observations": torch.tensor(arrays["observations"]), "actions": [*arrays["actions"]]}
    assert load_dataset(arrays | mixed, **HINTS).content_hash == from_file.content_hash
    assert load_dataset(arrays | {"rewards": arrays["rewards"] + 2}, **HINTS).rewards.min() == 2
    with pytest.raises(UserError, match="not a list"):
        load_dataset([arrays], **HINTS)


def test_final_frames_come_from_next_observations_or_from_extra_rows(arrays):
    with_finals = np.concatenate([[*e.observations, e.final_observation] for e in played()])
    for change in ({"next_obs": next_frames(played())}, {"observations": with_finals}):
        imported = load_dataset(arrays | change, **HINTS)
        assert_same_episodes(imported.episodes(), played(), [*STEPS, "final_observation"])
    one_more = np.concatenate([arrays["observations"], with_finals[-1:]])
    *others, last = load_dataset(arrays | {"observations": one_more}, **HINTS).episodes()
    assert all(each.final_observation is None for each in others)
    np.testing.assert_array_equal(last.final_observation, with_finals[-1])


def test_the_next_episodes_first_frame_is_no_final_frame(arrays):
    imported = load_dataset(arrays | {"next_obs": np.roll(arrays["observations"], -1, 0)}, **HINTS)
    assert not imported.has_final_observation[:-1].any()
    assert "next episode's, dropped" in notes_of(imported)


def test_reset_steps_of_a_vector_environment_are_dropped(arrays):
    stops = np.cumsum([len(each) for each in played()])[:-1]
    logged = {name: np.insert(values, stops, 0, 0) for name, values in arrays.items()}
    logged["observations"][stops + np.arange(len(stops))] = [
        each.final_observation for each in played()[:-1]
    ]
    assert_same_episodes(load_dataset(logged, **HINTS).episodes(), played(), STEPS)
    logged["next_obs"] = np.concatenate([logged["observations"][1:], next_frames(played())[-1:]])
    imported = load_dataset(logged, **HINTS)
    assert_same_episodes(imported.episodes(), played(), [*STEPS, "final_observation"])


def test_an_episode_that_happens_to_pass_the_first_ones_opening_keeps_its_first_step():
    seen = np.array([[5, 6, 7], [4, 5, 6], [7, 8, 9], [6, 7, 8], [4, 5, 6]]).ravel()
    ends = np.arange(15) % 3 == 2
    log = {"obs": seen, "actions": seen % 2, "rewards": ends * 1, "dones": ends}
    assert load_dataset(log).lengths.tolist() == [3] * 5


@pytest.mark.parametrize("first", [100, 250, 255])
def test_a_brief_black_screen_is_play_and_a_long_one_with_no_action_is_not(first):
    def lengths(black):
        frames, rows = np.ones((400, 8, 8), np.uint8), np.arange(400)
        frames[first : first + black] = 0
        actions = ((rows < 50) | (rows > 350)) * 1
        log = {"obs": frames, "actions": actions, "rewards": rows * 0, "dones": rows == 399}
        return load_dataset(log).lengths.tolist()

    assert lengths(black=1) == lengths(black=10) == [400]
    assert lengths(black=20) == [first, 380 - first]


def test_rare_values_that_end_nothing_are_no_cause_for_refusal():
    whole = [each for each in played() if each.terminal]
    arrays = arrays_of(whole) | {"timeouts": None}
    bursts = np.arange(len(arrays["actions"])) % 90 > 86
    for extra in ({"raw_rewards": arrays["rewards"] * 4}, {"teacher_acted": bursts}):
        imported = load_dataset(arrays | extra, **HINTS)
        assert_same_episodes(imported.episodes(), whole, ["observations", "actions", "terminal"])


def test_the_next_observation_may_be_one_frame_beside_a_stack(arrays):
    stacks = np.concatenate([stacks_of(each.observations) for each in played()])
    log = arrays | {"observations": stacks, "next_obs": next_frames(played())}
    imported = load_dataset(log, **HINTS)
    assert_same_episodes(imported.episodes(), played(), [*STEPS, "final_observation"])


def test_missing_rows_cut_an_episode_and_are_said(arrays, capsys):
    kept = np.r_[0:40, 60 : len(arrays["actions"])]
    logged = arrays | {"next_obs": next_frames(played()), "weights": arrays["rewards"] + 0.5}
    imported = load_dataset({name: v[kept] for name, v in logged.items()}, **HINTS)
    assert_all_happened(imported.episodes(), played())
    assert (len(imported), imported.lengths[0]) == (len(kept), 40)
    assert not imported.whole[:2].any()
    for text in (notes_of(imported), capsys.readouterr().err):
        assert "episodes were cut: 1" in text
        assert "ignored arrays: weights" in text


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 599), st.integers(1, 300)), min_size=1, max_size=4))
def test_no_choice_of_rows_invents_a_transition(spans):
    rows = np.concatenate([np.arange(start, min(start + size, 600)) for start, size in spans])
    log = {"obs": rows + 1, "next_obs": rows + 2, "actions": rows % 2, "rewards": rows + 1}
    try:
        imported = load_dataset(log | {"terminals": rows % 97 == 96})
    except UserError as error:
        assert "not in order" in str(error)
        assert len(rows) <= 16
        return
    np.testing.assert_array_equal(imported.rewards, rows + 1)
    for episode in imported.episodes():
        final = [] if episode.final_observation is None else episode.final_observation
        assert (np.diff(np.append(episode.observations, final)) == 1).all()


@pytest.mark.parametrize("evidence", ["next_obs", "stacks", "timesteps", "episode_id", "env_index"])
def test_parallel_environments_are_not_read_as_one(evidence):
    two = [each for each in played() if len(each) >= 100][:2]
    logged, lane = arrays_of(two), np.repeat([0, 1], [len(each) for each in two])
    logged |= {
        "next_obs": {"next_obs": next_frames(two)},
        "stacks": {"observations": np.concatenate([stacks_of(e.observations) for e in two])},
        "timesteps": {"timesteps": np.concatenate([np.arange(len(each)) for each in two])},
    }.get(evidence, {evidence: lane})
    mixed = np.stack([np.arange(100), len(two[0]) + np.arange(100)], 1).ravel()
    with pytest.raises(UserError, match="not in order"):
        load_dataset({name: values[mixed] for name, values in logged.items()}, **HINTS)


def test_chunks_that_were_never_stored_are_dropped(arrays, tmp_path):
    save(tmp_path / "log.h5", arrays | {"observations": None})
    frames = arrays["observations"]
    with h5py.File(tmp_path / "log.h5", "r+") as file:
        stored = file.create_dataset("observations", frames.shape, "u1", chunks=(50, 84, 84))
        stored[:50], stored[100:] = frames[:50], frames[100:]
    imported = load_dataset(tmp_path / "log.h5", **HINTS)
    assert_all_happened(imported.episodes(), played())
    assert len(imported) == len(frames) - 50
    assert "never written, dropped: 50" in notes_of(imported)


def test_rows_whose_frames_stopped_being_written_are_dropped(arrays):
    frames = arrays["observations"].copy()
    frames[200:] = 0
    imported = load_dataset(arrays | {"observations": frames}, **HINTS)
    assert_all_happened(imported.episodes(), played())
    assert (len(imported), imported.whole[-1]) == (200, False)


def test_returns_that_may_be_no_scores_are_never_shown_as_scores(arrays):
    def score(**change):
        return load_dataset(arrays | change, **HINTS).behaviour_score

    fours = arrays["rewards"] * 4
    returns = [4 * each.rewards.sum() for each in played()]
    assert score() is None
    assert load_dataset(arrays, rewards="raw", **HINTS).behaviour_score > 0
    assert score(rewards=fours) == score(rewards=fours, episode_returns=returns) > 0
    assert score(rewards=fours / 10) is None
    assert score(rewards=fours, episode_returns=np.add(returns, 7)) is None
    one_life_each = for_each_row(9 - np.arange(len(played())))
    assert score(rewards=fours, lives=one_life_each) is None


def test_the_full_action_set(arrays):
    every = np.arange(len(arrays["actions"])) % 18
    ale_numbers = np.array([0, 1, 3, 4])[arrays["actions"]]
    for actions in (every, ale_numbers, np.eye(18)[arrays["actions"]]):
        header = load_dataset(arrays | {"actions": actions}, **HINTS).header
        assert (header.num_actions, header.protocol.full_action_space) == (18, True)
    rare = arrays | {"actions": np.append(arrays["actions"][1:], 11)}
    with pytest.raises(UserError, match=r"'protocol={.*noop_max:30,full_action_space:true}'"):
        load_dataset(rare, game="breakout", protocol="noop_starts")
    assert load_dataset(rare, "breakout", {"full_action_space": True}).actions.max() == 11


@pytest.mark.parametrize(
    ("game", "kind"), [("Pong", "grayscale"), ("Carnival", "grayscale"), ("Carnival", "rgb")]
)
def test_whole_screens_become_the_frames_that_evaluation_sees(game, kind):
    gymnasium.register_envs(ale_py)
    env = gymnasium.make(f"ALE/{game}-v5", obs_type=kind, repeat_action_probability=0.0)
    actions = np.arange(30) % 6
    screens = np.array([env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)])
    log = {"obs": screens, "actions": actions, "rewards": actions * 0, "dones": actions < 0}
    imported = load_dataset(log, game=game, protocol="deterministic")
    emulator = Emulators(imported.header.protocol, 1)
    frames = [emulator.reset(np.array([0]))[0, -1]]
    for action in actions[:-1, None]:
        emulator.send(action)
        frames.append(emulator.receive().stacks[0, -1])
    np.testing.assert_array_equal(next(imported.episodes()).observations, frames)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: {"rewards": a["rewards"][1:]}, "unequal lengths"),
        (lambda a: {"timeouts": a["timeouts"][1:]}, "unequal lengths"),
        (lambda a: {"observations": a["observations"][2:]}, "unequal lengths"),
        (lambda a: {"rewards": a["rewards"] * np.nan}, "step 0: reward nan"),
        (lambda a: {"actions": a["actions"] + 1}, "is not one of breakout's 4"),
        (lambda a: {"actions": a["actions"] + 0.5}, "continuous actions"),
        (lambda a: {"actions": np.eye(4)[a["actions"]] / 2}, "continuous actions"),
        (lambda a: {"terminals": a["terminals"] * 2}, "only 0 and 1"),
        (lambda a: {"terminated": ~a["terminals"]}, "terminals and terminated disagree"),
        (lambda a: untimed(clock_ran_out=a["timeouts"]), "clock_ran_out flags rows"),
        (lambda a: {"episode_lengths": [7, 9, 400]}, "episode_lengths and its flags disagree"),
        (lambda a: {"game": np.array("Pong")}, "says that it is Pong, not breakout"),
        (lambda a: {"observations": np.ones((len(a["actions"]), 17))}, "not Atari data"),
        (lambda a: {"observations": stacks_of(a["observations"])[:, ::-1]}, "newest frame first"),
        (lambda a: {"actions": None}, "no actions"),
        (lambda a: {"actions": a["actions"].astype(object)}, "pickled objects"),
        (lambda a: {name: values[:0] for name, values in a.items()}, "no transitions"),
    ],
)
def test_bad_files(arrays, tmp_path, change, cause):
    path = save(tmp_path / "bad.npz", arrays | change(arrays))
    with pytest.raises(UserError, match=cause) as error:
        load_dataset(path, **HINTS)
    assert str(path) in str(error.value)


def test_a_huge_or_empty_or_cut_file_is_refused_and_leaves_nothing(arrays, tmp_path):
    for name, rows in (("huge.h5", 10**11), ("hollow.h5", 10**8)):
        with h5py.File(tmp_path / name, "w") as file:
            for key, values in arrays.items():
                file.create_dataset(key, (rows, *values.shape[1:]), values.dtype, chunks=True)
    (tmp_path / "empty.h5").touch()
    (tmp_path / "cut.npz").write_bytes(save(tmp_path / "cut.npz", arrays).read_bytes()[:-5000])
    save(tmp_path / "late.h5", arrays | {"rewards": np.append(arrays["rewards"][1:], np.inf)})
    causes = {"huge.h5": "above the limit", "hollow.h5": "never written", "empty.h5": "is empty"}
    for name, cause in (causes | {"cut.npz": "damaged", "late.h5": "not finite"}).items():
        with pytest.raises(UserError, match=cause):
            run_convert(source=tmp_path / name, out=tmp_path / "new" / "out.h5", **HINTS)
    assert not list((tmp_path / "new").iterdir())
