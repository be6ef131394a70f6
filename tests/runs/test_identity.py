import json
import shutil
import tarfile

import pytest
from pandas import DataFrame
from support import STORED, quick_fit

from offline_dqn import UserError
from offline_dqn.cli.config import compose
from offline_dqn.data.selection import Selection
from offline_dqn.files import file_sha256
from offline_dqn.runs.extension import settings_of
from offline_dqn.runs.identity import effective_settings
from offline_dqn.runs.reading import read_run, run_folders
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training.learner import Learner
from offline_dqn.training.offline import train
from offline_dqn.training.plan import plan_run

RELEASED = {
    "n_step": 1,
    "updates": 2,
    "optimizer": {"lr": 1e-30},
    "eval": {"episodes": 1, "points": 1},
}


def plan(dataset, data=None, kind=TrainSettings, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return plan_run(kind.check(compose("train", {"dataset": str(dataset)} | keys)), data=data)


def identity(dataset, **keys):
    return plan(dataset.path, **keys).record["run_id"]


def unpacked(name, folder):
    with tarfile.open(STORED / name) as archive:
        archive.extractall(folder, filter="data")
    return next(path for path in folder.iterdir() if path.is_dir())


@pytest.fixture
def released(tmp_path):
    return unpacked("format1-run.tar.xz", tmp_path)


def test_only_settings_with_an_effect_identify_a_run(cartpole):
    idle = [
        {"subset__pick": "last", "subset__seed": 3},
        {"eval__episodes": 77, "eval__epsilon": 0.5, "eval__points": 2, "eval__fqe": True},
        {"quantiles": 7, "bins": 9, "iqn_samples": 3, "prioritized__exponent": 0.1},
        {"online__emulators": 2, "keep_checkpoints": False, "precision": "float32", "threads": 2},
    ]
    assert {identity(cartpole, **keys) for keys in idle} == {identity(cartpole)}
    half = {"subset__fraction": 0.5}
    first = half | {"subset__pick": "first"}
    assert identity(cartpole, **first) == identity(cartpole, **first, subset__seed=1)
    effective = [{}, half, first, half | {"subset__seed": 1}, {"noisy": True}, {"seed": 1}]
    effective += [{"eval__holdout": 0.2}, {"eval__holdout": 0.2, "subset__seed": 1}]
    effective += [{"online__steps": 9}, {"online__steps": 9, "online__emulators": 2}]
    effective += [{"precision": "bfloat16"}, {"data": Selection([cartpole], [[0, 1]])}]
    assert len({identity(cartpole, **keys) for keys in effective}) == len(effective)


def test_a_new_setting_changes_no_identity_until_it_is_set(cartpole):
    class Later(TrainSettings):
        novelty: int = 0

    assert identity(cartpole, kind=Later) == identity(cartpole)
    settings = Later.check(compose("train", {"dataset": str(cartpole.path)}) | {"novelty": 1})
    assert plan_run(settings).record["run_id"] != identity(cartpole)


def test_a_users_field_counts_though_a_top_level_key_has_its_name(cartpole, tmp_path):
    source = tmp_path / "named.py"
    source.write_text("from offline_dqn.agents.cql import CQL\nclass Mine(CQL): bins: int = 3\n")
    keys = {"algo__source": f"{source}:Mine"}
    assert identity(cartpole, **keys) != identity(cartpole, **keys, algo__bins=4)


def test_two_copies_of_a_dataset_share_a_folder_before_it_exists(cartpole, tmp_path):
    copy = shutil.copy(cartpole.path, tmp_path / "copy.h5")
    folders = {plan(path, out=str(tmp_path)).folder.path for path in (cartpole.path, copy)}
    assert len(folders) == 1


@pytest.mark.parametrize(
    "keys",
    [{"algo": name} for name in ("bc", "bcq", "iql", "rem", "qrdqn")]
    + [{"head": "c51", "network": "nature", "target__tau": 0.1, "prioritized__enabled": True}],
)
def test_format_1_and_today_agree_on_what_has_an_effect(keys, released):
    today = plan(STORED / "format1.h5", **keys).record
    known = json.loads((released / "run.json").read_text())["settings"]
    as_format_1 = {
        "code": today["code"],
        "settings": {key: today["settings"][key] for key in known},
    }
    assert effective_settings(as_format_1) == today["effective_settings"]


def test_a_released_run_is_skipped_rescored_and_extended(released, monkeypatch, capsys):
    data, out, before = STORED / "format1.h5", released.parent, read_run(released)
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "__init__", None)
        assert quick_fit(data, out, **RELEASED, subset={"pick": "last"}).result == before.result
        assert f"skipping {released}" in capsys.readouterr().out
        again = quick_fit(data, out, **RELEASED | {"eval": {"episodes": 2, "points": 1}})
    assert (again.folder, again.result["episode_scores"][:1]) == (released, [0.0])
    assert again.result["weights_sha256"] == before.result["weights_sha256"]
    assert len(read_run(released).final_scores("breakout")) == 2

    longer = quick_fit(data, out, **RELEASED | {"updates": 4}, start_from=released)
    assert "optimiser and target network start afresh" in capsys.readouterr().out
    # At this rate only a weight that is 0 can move, so these are the released ones.
    ours, theirs = (run.policy.network.state_dict() for run in (longer, again))
    assert all(ours[name].allclose(theirs[name], atol=1e-20) for name in ours)
    assert read_run(longer.folder).settings["extended_from"] == "weights of 2"


def test_a_released_run_and_its_repeat_pool_as_one(released):
    keys = {"updates": 2, "n_step": 1, "optimizer__lr": 1e-30, "out": str(released.parent)}
    today = plan(STORED / "format1.h5", **keys)
    assert (today.folder.path, today.pending) == (released, "evaluate")
    stored = read_run(released)
    assert today.record["effective_settings"] == stored.settings
    assert all(today.record[key] == stored.plan[key] for key in ("code", "dataset_hash"))


def test_a_released_run_of_a_users_algorithm_is_known_by_its_files_hash(released):
    source = released.parent / "mine.py"
    source.write_text("from offline_dqn.agents.cql import CQL\nclass Mine(CQL): pass\n")
    record = json.loads((released / "run.json").read_text())
    record["code"]["Mine"] = file_sha256(source)
    (released / "run.json").write_text(json.dumps(record))
    keys = {"dataset": str(STORED / "format1.h5"), "out": str(released.parent)}
    config = compose("train", keys | {"updates": 2, "n_step": 1, "optimizer.lr": 1e-30})
    config["algo"]["source"] = f"{source}:Mine"
    assert plan_run(TrainSettings.check(config)).folder.path == released
    source.write_text(source.read_text().replace("pass", "version = 7"))
    assert plan_run(TrainSettings.check(config)).folder.path != released


def test_a_stored_format_2_run_is_still_known_and_goes_on(tmp_path):
    folder, network = unpacked("format2-run.tar.xz", tmp_path), f"{tmp_path}/narrow.py:Narrow"
    record = read_run(folder)
    assert record.final_scores("CartPole-v1") == record.result["episode_scores"] != []
    config = compose("train", {"out": str(tmp_path)}) | settings_of(folder)
    config |= {"network": network, "dataset": str(STORED / "format2-cartpole.h5")}
    assert plan_run(TrainSettings.check(config)).pending is None
    longer = plan_run(TrainSettings.check(config | {"updates": 20, "start_from": folder}))
    train(longer, show_progress=False)
    assert DataFrame(read_run(longer.folder.path).episodes).updates.unique().tolist() == [8, 16, 20]


def test_a_run_whose_policy_was_left_behind_keeps_its_score(released):
    (released / "policy.pt").unlink()
    more = {"updates": 2, "n_step": 1, "optimizer__lr": 1e-30, "out": str(released.parent)}
    with pytest.raises(UserError, match=r"policy\.pt is missing"):
        train(plan(STORED / "format1.h5", **more), show_progress=False)
    assert read_run(released).result["episode_scores"] == [0]


def test_a_released_runs_data_is_found_from_another_working_folder(released):
    data = shutil.copy(STORED / "format1.h5", released.parent / "typed.h5")
    config = released / "config.yaml"
    config.write_text(config.read_text().replace("/tmp/format1.h5", "typed.h5"))
    assert settings_of(released)["dataset"] == [str(data)]


def test_linked_folders_are_read_once_and_a_dead_link_is_named(released, tmp_path_factory):
    root = tmp_path_factory.mktemp("links")
    for name, target in {"a": released, "b": released, "loop": root, "gone": root / "x"}.items():
        (root / name).symlink_to(target)
    records = [read_run(path) for path in run_folders(root)]
    assert [record.status for record in records] == ["unreadable", "finished"]
    assert "gone leads to nothing" in records[0].note
