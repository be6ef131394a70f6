"""The shipped experiments, and the stored runs that the docs say came from them."""

import itertools
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf
from support import ROOT, listed

from offline_dqn import UserError, load_results
from offline_dqn.cli.config import CONF, compose
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.schema import flattened

STORED_RUNS = ROOT / "benchmarks" / "runs"


@pytest.mark.parametrize("experiment", sorted(p.stem for p in CONF.glob("experiment/*.yaml")))
def test_an_experiment_composes_alike_with_and_without_hydra(experiment):
    one = {"seed": 0, "dataset": "a.h5", "game": "pong", "subset.fraction": 0.1, "algo": "cql"}
    one |= {"experiment": experiment, "n_step": 2, "optimizer.lr": 0.5, "algo.alpha": 2}
    [config] = listed("train", [f"{key}={value}" for key, value in one.items()])
    assert compose("train", one) == config
    TrainSettings.check(config)


@pytest.mark.parametrize("experiment", sorted(path.name for path in STORED_RUNS.iterdir()))
def test_stored_runs_have_their_experiments_settings(experiment):
    """Every run of its grid is there, and no other."""
    stored = {
        str(entry.record.folder.path): entry.record.plan
        for entry in load_results(STORED_RUNS / experiment).entries
    }
    grid = grid_of(experiment)
    assert len(stored) == len(grid) > 0
    for point in grid:
        wanted = flattened(compose("train", {"experiment": experiment} | point))
        names = point["dataset"] if isinstance(point["dataset"], list) else [point["dataset"]]
        [_] = [
            plan
            for plan in stored.values()
            if sorted(plan["dataset"].split("+")) == sorted(Path(name).stem for name in names)
            and all(
                wanted.get(key) in (None, value)  # null leaves it to the algorithm
                for key, value in flattened(plan["settings"]).items()
            )
        ]


def grid_of(experiment):
    params = {}
    for name in ("cpu_benchmark", experiment):
        content = yaml.safe_load((CONF / "experiment" / f"{name}.yaml").read_bytes())
        params |= content["hydra"]["sweeper"]["params"]
    values = [OmegaConf.to_container(OmegaConf.create(f"[{it}]")) for it in params.values()]
    return [dict(zip(params, each, strict=True)) for each in itertools.product(*values)]


@pytest.mark.parametrize(
    ("experiment", "prefix", "settings", "runs"),
    [("cpu_benchmark", "tune", 4, 8), ("pong_longer", "tune_longer", 2, 2)],
)
def test_an_experiment_pins_what_its_tuning_chose_with_equal_budgets(
    experiment, prefix, settings, runs
):
    for algo in {point["algo"] for point in grid_of(experiment)}:
        tuning = load_results(STORED_RUNS / f"{prefix}_{algo}")
        means = tuning.runs.groupby("label").normalized_score.mean()
        assert (len(means), len(tuning.runs), set(tuning.runs.seed)) == (settings, runs, {100})
        best = tuning.settings[tuning.runs.label == means.idxmax()].iloc[0]
        pinned = flattened(compose("train", {"experiment": experiment, "algo": algo}))
        for key in {"n_step", "optimizer.lr", "algo.alpha"} & pinned.keys():
            assert pinned[key] == best[key]


def test_the_papers_grid_ties_alpha_to_the_share_of_data():
    jobs = listed("train", ["experiment=cql_paper", "seed=0", "game=qbert"])
    assert [(job["subset"]["fraction"], *job["algo"].values()) for job in jobs] == [
        *[(0.01, "qrdqn"), (0.01, "rem"), (0.01, "cql", 4)],
        *[(0.1, "qrdqn"), (0.1, "rem"), (0.1, "cql", 1)],
    ]
    shared = {(job["dataset"], job["network"], job["optimizer"]["lr"]) for job in jobs}
    assert shared == {("data/paper/qbert.h5", "dopamine", 5e-5)}
    other = {"experiment": "cql_paper", "game": "pong", "subset.fraction": 0.5}
    with pytest.raises(UserError, match=r"not for 0\.5\); add algo\.alpha="):
        compose("train", other)
    assert compose("train", other | {"algo.alpha": 2})["algo"]["alpha"] == 2
