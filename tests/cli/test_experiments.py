"""The shipped experiments, and the stored runs that the docs say came from them."""

import itertools
from collections import Counter
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf
from support import ROOT, collect_file, listed

from offline_dqn import UserError, load_results
from offline_dqn.cli.config import CONF, compose
from offline_dqn.runs.settings import TrainSettings
from offline_dqn.schema import flattened
from offline_dqn.storage.cards import find_card
from offline_dqn.training.plan import plan_run

STORED_RUNS = ROOT / "benchmarks" / "runs"
TUNED = {
    "dqn": ("n_step", "target.sync_updates"),
    "bc": ("optimizer.lr",),
    "cql": ("n_step", "algo.alpha"),
}


@pytest.mark.parametrize("experiment", sorted(p.stem for p in CONF.glob("experiment/*.yaml")))
def test_an_experiment_composes_alike_with_and_without_hydra(experiment):
    one = {"seed": 0, "dataset": "a.h5", "game": "pong", "subset.fraction": 0.1, "algo": "cql"}
    one |= {"experiment": experiment, "n_step": 2, "optimizer.lr": 0.5, "algo.alpha": 2}
    one |= {"target.sync_updates": 7, "updates": 9}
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
    found = 0
    for point in grid_of(experiment):
        wanted = flattened(compose("train", {"experiment": experiment} | point))
        names = wanted["dataset"] if isinstance(wanted["dataset"], list) else [wanted["dataset"]]
        matches = [
            plan
            for plan in stored.values()
            if sorted(plan["dataset"].split("+")) == sorted(Path(name).stem for name in names)
            and all(
                wanted.get(key) in (None, value)  # null leaves it to the algorithm
                for key, value in flattened(plan["settings"]).items()
                if (plan["settings"]["algo"]["name"], key) != ("bc", "n_step")  # BC never reads it
            )
        ]
        assert len(matches) == 1
        if card := len(names) == 1 and find_card(names[0]):
            assert matches[0]["dataset_hash"] == card["content_hash"]
        found += len(matches)
    assert found == len(stored) > 0


def grid_of(experiment):
    content = yaml.safe_load((CONF / "experiment" / f"{experiment}.yaml").read_bytes())
    params = content["hydra"]["sweeper"]["params"]
    values = [OmegaConf.to_container(OmegaConf.create(f"[{it}]")) for it in params.values()]
    return [dict(zip(params, each, strict=True)) for each in itertools.product(*values)]


def tried(experiment, algo):
    """Each setting's mean score and values, the best first."""
    results = load_results(
        STORED_RUNS / experiment, algos=[algo], where={"updates": [15000, 50000]}
    )
    assert set(results.runs.seed) == {100}
    found = []
    for _, runs in results.runs.groupby("label"):
        settings = results.entries[runs.index[0]].record.settings
        assert len(runs) == 2
        found.append((runs.normalized_score.mean(), {k: settings.get(k) for k in TUNED[algo]}))
    return sorted(found, key=lambda each: -each[0])


@pytest.mark.parametrize("algo", TUNED)
def test_the_benchmark_pins_what_its_tuning_chose_with_equal_budgets(algo):
    first_round = [settings for _, settings in tried(f"tune_{algo}", algo)]
    [(score, chosen)] = tried("benchmark_doubled", algo)
    [(rival_score, rival)] = tried("tune_rivals", algo)
    assert len(first_round) == 4 and chosen in first_round and rival in first_round
    assert first_round[0] in (chosen, rival) and score > rival_score
    pinned = flattened(compose("train", {"experiment": "benchmark", "algo": algo}))
    assert chosen == {key: pinned[key] for key in chosen}


def test_returns_are_the_best_for_dqn_and_cql_on_atari_and_one_step_elsewhere(breakout, tmp_path):
    def used(dataset, **keys):
        settings = TrainSettings.check(compose("train", {"dataset": str(dataset.path)} | keys))
        return plan_run(settings).record["settings"]["n_step"]

    cart = collect_file(tmp_path / "cart.h5", env="CartPole-v1", policy="random", steps=50)
    totals = Counter()
    for experiment, algo in itertools.product(("benchmark_doubled", "tune_rivals"), ("dqn", "cql")):
        [(score, settings)] = tried(experiment, algo)
        totals[settings["n_step"]] += score
    tuned = max(totals, key=totals.get)
    assert [used(breakout, algo="dqn"), used(breakout, algo="cql")] == [tuned, tuned]
    assert [used(cart), used(cart, n_step=4), used(breakout, n_step=1)] == [1, 4, 1]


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
