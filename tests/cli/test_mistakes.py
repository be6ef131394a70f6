"""What users type, right and wrong."""

import itertools
import signal
import subprocess
import sys

import pytest
import torch
from support import listed, run

from offline_dqn import UserError, fit
from offline_dqn.cli.app import as_command
from offline_dqn.cli.config import CONF, compose
from offline_dqn.cli.sweep import train_command
from offline_dqn.envs.games import game_id
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.training.collect_settings import CollectSettings
from offline_dqn.training.collection import collect


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("collect game=pnog", "did you mean 'pong'?"),
        ("collect game=ALE/Brekout-v5", "did you mean 'breakout'?"),
        ("collect game=warlords", "needs two players"),
        ("collect", "game or env is required"),
        ("collect game=pong step=5", "did you mean 'steps'?"),
        ("collect game=pong steps=0", "steps=0 is not possible"),
        ("collect game=pong policy=randon", "did you mean 'random'?"),
        ("collect game=pong protocol.frame_skip=0", "protocol.frame_skip=0 is not possible"),
        ("train algo=cqll", "did you mean 'cql'?"),
        ("train recipe=papr", "did you mean 'paper'?"),
        ("train network=natur", "did you mean 'nature'?"),
        ("train dataset=pong-quikstart", "did you mean 'pong-quickstart'?"),
        ("train algo.alhpa=1", "did you mean 'algo.alpha'?"),
        ("train +algo.alhpa=1", "did you mean 'algo.alpha'?"),
        ("train alpha=1", "did you mean 'algo.alpha'?"),
        ("train lr=0.1", "did you mean 'optimizer.lr'?"),
        ("train algo=dqn algo.alpha=1", "algo.alpha is not a setting"),
        ("train algo.alpha=-1", "algo.alpha=-1 is not possible"),
        ("train gamma=1.5", "less than or equal to 1"),
        ("train updates=many", "updates=many is not possible"),
        ("train threads=0", "threads=0 is not possible"),
        ("train head=quantile loss=mse", "set loss=huber"),
        ("train algo=bc double=true", "no use for double"),
        ("train seed=0,1", "add -m"),
        ("train -m seed=0,1 gamma=0.9,2", "gamma=2 is not possible"),
        ("train pong", "key=value"),
        pytest.param(
            "train device=cuda",
            "use device=cpu",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_a_mistake_gets_one_line_with_the_fix(words, advice, tmp_path):
    command, *argv = words.split()
    with pytest.raises(SystemExit) as stop, as_command():
        if command == "train":
            train_command(argv)
        else:
            collect(CollectSettings.check(listed(command, argv)[0]))
    assert advice in stop.value.code
    assert "\n" not in stop.value.code
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("words", ["train algo=qcl", "train out=${nothing}", "evaluate"])
def test_the_line_is_all_that_a_command_prints(words):
    done = run(*words.split(), ok=False)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)


def test_game_names():
    names = ["pong", "Pong", "ALE/Pong-v5", "PongNoFrameskip-v4", "PongDeterministic-v0"]
    assert {game_id(name) for name in names} == {"pong"}
    assert game_id("MsPacmanNoFrameskip-v4") == game_id("ms_pacman") == "ms_pacman"


@pytest.mark.parametrize(
    "path",
    [
        "2024_01",
        "007",
        "1e3",
        "true",
        "my runs/été",
        "a=b",
        "a,b",
        "x[1] (2)",
        "it's",
        "~/a",
        "c:\\d\\",
    ],
)
def test_paths_arrive_as_typed(path, tmp_path):
    [config] = listed("train", [f"out={path}", f"dataset={path}"])
    assert (config["out"], config["dataset"]) == (path, path)
    [config, _] = listed("train", [f"out={path}", "-m", "seed=0,1"])
    assert config["out"] == path


def test_commas_sweep_unless_they_are_in_a_name(tmp_path):
    (tmp_path / "a,b.h5").touch()
    jobs = listed("train", ["-m", "dataset=a,b.h5,é 1.h5,[c.h5,2024_01]"])
    assert [config["dataset"] for config in jobs] == [
        "a,b.h5",
        "é 1.h5",
        ["c.h5", "2024_01"],
    ]


def choices(group):
    return [path.stem for path in (CONF / group).glob("*.yaml")]


def test_every_config_composes_alike_with_and_without_hydra():
    commands = ("train", TrainSettings, choices("algo")), ("collect", CollectSettings, ["dqn"])
    for command, schema, algos in commands:
        sweep = ["-m", f"recipe={','.join(choices('recipe'))}", f"algo={','.join(algos)}"]
        pairs = itertools.product(choices("recipe"), algos)
        for (recipe, algo), config in zip(pairs, listed(command, sweep), strict=True):
            assert compose(command, {"recipe": recipe, "algo": algo}) == config
            schema.check(config | {"game": "pong"})


def test_recipes_give_way_to_explicit_keys_and_fast_differs_only_in_the_penalty():
    [paper] = listed("train", ["recipe=paper", "optimizer.lr=0.5"])
    assert (paper["optimizer"]["lr"], paper["head"], paper["algo"]["alpha"]) == (0.5, "quantile", 4)
    for recipe, control in (("fast", "dqn"), ("paper", "qrdqn")):
        cql, other = (
            compose("train", {"recipe": recipe, "algo": algo}) for algo in ("cql", control)
        )
        assert {key for key in cql if cql[key] != other[key]} - {"published_for"} == {"algo"}


def test_help_describe_and_report_never_import_torch(breakout, trained):
    commands = [
        "__main__",
        "collect",
        "train",
        "report",
        "evaluate",
        "export",
        "convert",
        "describe",
        "verify",
    ]
    calls = [[command, "--help"] for command in commands]
    calls += [["describe", f"dataset={breakout.path}"], ["report", f"runs={trained.folder}"]]
    script = f"""
import runpy, sys
for command, *words in {calls}:
    sys.argv = [command, *words]
    try:
        runpy.run_module("offline_dqn." + command, run_name="__main__")
    except SystemExit as stop:
        assert not stop.code, stop.code
    assert "torch" not in sys.modules, command
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Settings, as key=value") == len(commands)


def test_fit_refuses_an_instance_where_it_needs_a_class():
    with pytest.raises(UserError, match="network takes a name or a class"):
        fit(network=torch.nn.Flatten())


def test_a_class_inherits_no_tuning_and_an_added_algorithm_keeps_an_experiments_values():
    own = compose("train", {"algo": "own", "algo.name": "mine", "recipe": "paper"})
    assert own["optimizer"]["name"] == "adam"
    updates = {
        algo: compose("train", {"experiment": "fine_tuning", "algo": algo})["updates"]
        for algo in ("dqn", "iql", "cql")
    }
    assert updates == {"dqn": 0, "iql": 3000, "cql": 3000}
