import json
import tarfile
from functools import partial

import pytest
from support import STORED

from offline_dqn.files import json_sha256
from offline_dqn.runs.tables import write_rows


@pytest.fixture(scope="session")
def stored_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(STORED / "format1-run.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


@pytest.fixture
def add(add_under, tmp_path):
    return partial(add_under, tmp_path)


@pytest.fixture(scope="session")
def add_under(stored_run):
    """Makes copies of a real run, one a seed, with these final scores. None is unfinished.

    Each scores 99 halfway. `held_out` is its agreement there and at the end.
    """

    def add_runs(
        parent, algo, scores, first_seed=0, settings=None, root="runs", held_out=None, **facts
    ):
        folders = []
        for seed, score in enumerate(scores, first_seed):
            plan = json.loads((stored_run / "run.json").read_text())
            plan |= {"game": "pong", "dataset": "data", "data_kind": "replay"}
            plan |= {"protocol": {"game": "pong"}} | facts
            plan["dataset_hash"] = json_sha256(plan.pop("hash", plan["dataset"]))
            plan["settings"] |= {"seed": seed, "updates": 24, "algo": {"name": algo}}
            for key, value in (settings or {}).items():
                is_section = isinstance(value, dict)
                plan["settings"][key] = (
                    plan["settings"].get(key, {}) | value if is_section else value
                )
            plan["run_id"] = json_sha256(plan)[:12]
            folder = parent / root / plan["run_id"]
            folder.mkdir(parents=True)
            (folder / "run.json").write_text(json.dumps(plan))

            updates = plan["settings"]["updates"]
            points = {updates // 2: 99} | ({} if score is None else {updates: score})
            metrics = [{"updates": each, "action_gap": 1} for each in points]
            for row, agreement in zip(metrics, held_out or (), strict=False):
                row["holdout_agreement"] = agreement
            write_rows(folder / "metrics.csv", metrics)
            count = plan["settings"]["eval"]["episodes"]
            episodes = [
                {"updates": at, "episode": n, "emulator_seed": n, "score": value}
                for at, value in points.items()
                for n in range(count)
            ]
            if episodes:
                write_rows(folder / "episodes.csv", episodes)
            if score is not None:
                result = json.loads((stored_run / "result.json").read_text())
                result |= {"score": score if count else None, "episode_scores": [score] * count}
                (folder / "result.json").write_text(json.dumps(result | {"updates": updates}))
            folders.append(folder)
        return folders

    return add_runs
