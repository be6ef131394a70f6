import pytest
from pandas import DataFrame
from support import interrupted, quick_fit

from offline_dqn import UserError
from offline_dqn.cli.config import compose
from offline_dqn.data.selection import Selection
from offline_dqn.runs.extension import settings_of, training_data
from offline_dqn.runs.folder import RunFolder
from offline_dqn.runs.policies import load_policy
from offline_dqn.runs.reading import read_run
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training.learner import Learner
from offline_dqn.training.offline import Run, train
from offline_dqn.training.plan import plan_run

CONSTANT = {"optimizer": {"final_lr_fraction": 1.0}, "head": "rem", "rem_members": 3}
ONLINE = {"steps": 900, "emulators": 2, "warmup_steps": 64, "steps_per_update": 32}


def weights(run):
    return run.result["weights_sha256"]


def plan(dataset, out, data=None, **keys):
    usual = {"dataset": str(dataset.path), "out": str(out), "threads": 1, "device": "cpu"}
    config = compose("train", usual | {"updates": 24, "eval.episodes": 1} | keys)
    return plan_run(TrainSettings.check(config), data=data)


def going_on(run, out, **keys):
    config = compose("train", {"device": "cpu", "threads": 1}) | settings_of(run)
    return plan_run(TrainSettings.check(config | {"start_from": run, "out": out} | keys))


@pytest.fixture
def updates_done(monkeypatch):
    counts, advance = [], Learner.advance

    def counting(self, *arguments):
        counts.append(advance(self, *arguments))
        return counts[-1]

    monkeypatch.setattr(Learner, "advance", counting)
    return counts


@pytest.mark.parametrize("first", [13, 16])
def test_at_a_constant_rate_an_extended_run_is_the_straight_one(
    cartpole, tmp_path, first, updates_done
):
    straight = quick_fit(cartpole, tmp_path / "a", updates=37, **CONSTANT)
    short = quick_fit(cartpole, tmp_path / "b", updates=first, **CONSTANT)
    longer = going_on(short.folder, tmp_path / "b", updates=37)
    assert train(longer, False)["weights_sha256"] == weights(straight) != weights(short)
    assert sum(updates_done) == 37 + 37
    assert longer.folder.path.name == straight.folder.name
    assert load_policy(longer.folder.path, checkpoint=first).weights_sha256 == weights(short)
    assert read_run(short.folder).result == short.result


def test_under_a_decaying_rate_it_is_said_and_kept_apart(cartpole, tmp_path, capsys):
    straight = quick_fit(cartpole, tmp_path, updates=40, optimizer={"lr": 0.001})
    short = quick_fit(cartpole, tmp_path, updates=16, optimizer={"lr": 0.001})
    longer = going_on(short.folder, tmp_path, updates=40)
    longer.create_folder()  # as if it were killed at once, and then named itself
    assert train(going_on(longer.folder.path, tmp_path), False)["weights_sha256"] != weights(
        straight
    )
    assert "had decayed to 0; it rises again to 0.0006" in capsys.readouterr().out
    expected = read_run(straight.folder).settings | {"extended_from": "16"}
    assert read_run(longer.folder.path).settings == expected
    assert going_on(longer.folder.path, tmp_path / "elsewhere").pending is None
    twice = going_on(longer.folder.path, tmp_path, updates=50)
    assert twice.record["effective_settings"]["extended_from"] == "16, 40"


def test_a_run_goes_on_only_as_itself(cartpole, mdp, tmp_path):
    run = quick_fit(cartpole, tmp_path).folder
    for keys, cause in [
        ({"updates": 8}, "updates=16 already"),
        ({"updates": 32, "gamma": 0.5}, "leave gamma out"),
        ({"updates": 32, "dataset": str(mdp.path)}, "other data"),
        ({"updates": 32, "algo": {"name": "dqn"}}, "another algorithm"),
    ]:
        with pytest.raises(UserError, match=cause):
            going_on(run, tmp_path, **keys)
    for key, choice in {"recipe": "paper", "experiment": "cql_paper", "algo": "dqn"}.items():
        with pytest.raises(UserError, match=f"leave {key} out"):
            quick_fit(cartpole, tmp_path, start_from=run, **{key: choice})
    assert quick_fit(cartpole, tmp_path, start_from=run, recipe="fast").folder == run


def test_episodes_chosen_in_python_are_those_that_it_goes_on_with(cartpole, tmp_path):
    first = plan(cartpole, tmp_path, Selection([cartpole], [[1, 2, 4]]), **{"eval.holdout": 0.3})
    train(first, False)
    longer = going_on(first.folder.path, tmp_path, updates=30)
    again = training_data(first.folder, Selection([cartpole]))
    assert longer.data.content_hash == again.content_hash == first.data.content_hash


def test_runs_stepped_in_turn_end_as_each_does_alone(cartpole, tmp_path):
    kinds = [{"head": "rem", "seed": 1}, {"noisy": True, "prioritized.enabled": True}]
    alone = [train(plan(cartpole, tmp_path / "alone", **keys), False) for keys in kinds]
    plans = [plan(cartpole, tmp_path / "together", **keys) for keys in kinds]
    runs = [Run(each) for each in plans]
    with pytest.raises(TimeoutError):
        Run(plans[0], wait=False)
    while runs := [run for run in runs if run.step()]:
        pass
    for each, expected in zip(plans, alone, strict=True):
        result = read_run(each.folder.path).result
        for key in ("weights_sha256", "episode_scores"):
            assert result[key] == expected[key]


def test_an_online_phase_is_scored_resumed_and_added_later_alike(cartpole, tmp_path):
    keys = {"online": ONLINE, "eval": {"episodes": 2, "interim_episodes": 1, "points": 2}}
    whole = quick_fit(cartpole, tmp_path / "a", **keys)
    record = read_run(whole.folder)
    assert 16 < record.final_updates == DataFrame(record.episodes).updates.max()
    assert DataFrame(record.episodes).groupby("updates").size().tolist() == [1, 2, 1, 2]
    assert DataFrame(record.metrics).online_steps.max() >= 900

    interrupted(lambda: quick_fit(cartpole, tmp_path / "b", checkpoint_seconds=0, **keys), 28)
    resumed = quick_fit(cartpole, tmp_path / "b", **keys)
    offline = quick_fit(cartpole, tmp_path / "c", eval=keys["eval"])
    added = quick_fit(cartpole, tmp_path / "c", start_from=offline.folder, **keys)
    assert load_policy(whole.folder, checkpoint=16).weights_sha256 == weights(offline)
    for run in (resumed, added):
        assert (weights(run), run.folder.name) == (weights(whole), whole.folder.name)
        assert DataFrame(read_run(run.folder).episodes).equals(DataFrame(record.episodes))


def test_learning_from_scratch_needs_no_offline_updates(cartpole, tmp_path):
    online = ONLINE | {"dataset_share": 0, "steps": 300}
    run = quick_fit(cartpole, tmp_path, "dqn", updates=0, online=online, eval={"episodes": 1})
    assert (
        DataFrame(read_run(run.folder).episodes).updates.iloc[0] == 0 < run.result["online_updates"]
    )
    with pytest.raises(UserError, match="learns nothing"):
        quick_fit(cartpole, tmp_path, updates=0)


@pytest.mark.parametrize("name", ["checkpoint", "policy"])
def test_a_damaged_file_is_named_with_a_way_on_that_works(cartpole, tmp_path, name):
    whole = quick_fit(cartpole, tmp_path / "a")
    if name == "checkpoint":
        interrupted(lambda: quick_fit(cartpole, tmp_path, checkpoint_seconds=0), 8)
    else:
        quick_fit(cartpole, tmp_path)
    folder = RunFolder(tmp_path / whole.folder.name)
    path = getattr(folder, name)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(UserError, match=rf"{name}.pt is damaged.*; delete .*repeat"):
        quick_fit(cartpole, tmp_path)
    (path if name == "checkpoint" else folder.result).unlink()
    assert weights(quick_fit(cartpole, tmp_path)) == weights(whole)
