"""Our speed on a CPU, beside the peers, plain PyTorch and release 0.2.1. Use an idle machine.

    python -m benchmarks.cpu [--minutes N] [CASE ...]    # all take about 30 minutes on 2 cores

Rows go to results/speed.json as they finish, the most important first. Those already there are
kept, so a stopped run resumes; delete the file to measure everything again.
"""

import argparse
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks import measuring, peer
from benchmarks.measuring import GAMES, RESULTS, SAME_MATHS, collect, played, released, store, train
from offline_dqn.system import usable_cores

UPDATES = 1000
TRIAL_UPDATES = 30
"""Enough to tell which peer, compiled or not, is the one to time in full."""
_SB3_STEPS_A_CALL = 32


class Case(NamedTuple):
    ours: str
    rivals: list[str]
    """Peers, `released` or `plain`. Beside peers, ours takes their network and optimiser."""
    games: tuple[str, ...] = ("pong",)
    updates: int = UPDATES


_QUANTILE_CQL = "algo=cql algo.alpha=1 head=quantile double=true"
_DT = "algo=dt batch_size=16 algo.context=8 algo.layers=2 algo.attention_heads=4"
CASES = {
    "default": Case("", ["released"], (*GAMES,), 2 * UPDATES),
    "quantile_cql": Case(_QUANTILE_CQL, ["tianshou", "d3rlpy"], (*GAMES,)),
    "shifts": Case("shift_pixels=4", ["plain"]),
    "impala": Case("network=impala", ["plain"]),
    "dt": Case(_DT, ["d3rlpy"]),
    "crr": Case("algo=crr", ["tianshou"]),
    "iqn": Case("algo=dqn head=iqn double=true", ["tianshou", "d3rlpy"]),
    "rainbow": Case("algo=rainbow dueling=true n_step=3", ["tianshou"]),
    "cql": Case("algo=cql algo.alpha=1 head=scalar", ["torchrl"]),
    "dqn": Case("algo=dqn", ["tianshou", "torchrl", "sb3"]),
    "bc": Case("algo=bc", ["d3rlpy"]),
    "bcq": Case("algo=bcq", ["tianshou", "d3rlpy"]),
    "double_cql": Case("algo=cql algo.alpha=1 head=scalar double=true", ["d3rlpy"]),
    "qrdqn": Case("algo=qrdqn double=true", ["tianshou", "d3rlpy"]),
    "c51": Case("algo=dqn head=c51 double=true", ["tianshou"]),
    "calql": Case("algo=calql algo.alpha=1", ["plain"]),
}
if torch.cpu.get_capabilities().get("avx512_bf16"):
    CASES["bfloat16"] = Case(f"{_QUANTILE_CQL} precision=bfloat16", ["tianshou"], (*GAMES,))


def frames_of(game: str) -> Path:
    """The play of the catalogue's agent or, in two games, of one that learns meanwhile."""
    has_agent = game in ("pong", "breakout", "qbert")
    player = [f"policy={game}-replay"] if has_agent else ["exploration.decay_steps=10000"]
    return played(game, 40_000, *player)


def our_words(case: Case) -> list[str]:
    shared = SAME_MATHS if set(case.rivals) <= set(peer.NAMES) else []
    words = dict(word.split("=") for word in (*shared, *case.ours.split()))
    return [f"{key}={value}" for key, value in words.items()]


def updates_a_second(name: str, game: str, trials: dict[str, Any]) -> dict[str, float]:
    case, data = CASES[name], frames_of(game)
    words = [*our_words(case), f"dataset={data}", f"updates={case.updates}", "threads=1"]
    rates = {"ours": _train_rate(*words)}
    if case.rivals == ["released"]:
        return rates | {"released": _train_rate(*words, tree=released())}
    if case.rivals == ["plain"]:
        return rates | {"plain": _train_rate(*words, "fast_paths=false")}
    fastest = max(trials[name], key=trials[name].get)
    return rates | {fastest: peer.rate(fastest, _as_peers_know(name), data, case.updates)}


def trial(name: str) -> dict[str, float]:
    entrants = [each for rival in CASES[name].rivals for each in peer.variants(rival)]
    job = _as_peers_know(name), frames_of("pong"), TRIAL_UPDATES
    return {entrant: peer.rate(entrant, *job) for entrant in entrants}


def default_on_all_cores() -> dict[str, float]:
    words = f"dataset={frames_of('pong')}", f"updates={2 * UPDATES}"
    return {"ours": _train_rate(*words), "released": _train_rate(*words, tree=released())}


def online() -> dict[str, float]:
    """Steps a second, with an update every 4 on both sides."""
    words = [word for word in SAME_MATHS if not word.startswith("eval.")]
    words += ["game=pong", "device=cpu", "warmup_steps=320"]
    short, long = (collect(*words, f"steps={steps}").seconds for steps in (400, 4400))
    calls = 4 * UPDATES // _SB3_STEPS_A_CALL
    theirs = peer.rate("sb3", "online", frames_of("pong"), calls, threads=usable_cores())
    return {"ours": 4000 / (long - short), "sb3": _SB3_STEPS_A_CALL * theirs}


def _as_peers_know(name: str) -> str:
    return "quantile_cql" if name == "bfloat16" else name


def _train_rate(*words: str, tree: Path | None = None) -> float:
    _, [result] = train(*words, "device=cpu", "eval.episodes=0", "eval.points=1", tree=tree)
    return float(result["updates_per_second"])


class Results:
    def __init__(self) -> None:
        path = RESULTS / "speed.json"
        self.figures = json.loads(path.read_bytes()) if path.exists() else {}
        self._lock = threading.Lock()

    def fill(self, section: str, key: str, measure: Any) -> None:
        if key in self.figures.get(section, {}):
            return
        rates = {name: float(f"{rate:.4g}") for name, rate in measure().items()}
        with self._lock:
            print(section, key, rates, flush=True)
            self.figures.setdefault(section, {})[key] = rates
            self.figures["versions"] = self.figures.get("versions", {}) | peer.versions
            store("speed", self.figures)


def main(wanted: list[str]) -> None:
    results, names = Results(), [name for name in CASES if name in wanted]
    for game in GAMES:
        peer.as_arrays(frames_of(game))
    released()
    for name in names:
        for rival in set(CASES[name].rivals) & set(peer.NAMES):
            peer.python_of(rival)
    if "all_cores" in wanted:
        results.fill("rates", "all_cores pong", default_on_all_cores)
    trial_locks = {name: threading.Lock() for name in names}

    def measure(row: tuple[str, str]) -> None:
        name, game = row
        if (measuring.seconds_left() or 1) < 0:
            return
        if set(CASES[name].rivals) <= set(peer.NAMES):
            with trial_locks[name]:
                results.fill("trials", name, partial(trial, name))
        trials = results.figures.get("trials", {})
        results.fill("rates", f"{name} {game}", partial(updates_a_second, name, game, trials))

    with ThreadPoolExecutor(usable_cores()) as pool:  # a run on each core, as in a sweep
        jobs = [pool.submit(measure, (name, game)) for name in names for game in CASES[name].games]
    if (measuring.seconds_left() or 1) < 0:
        return print("out of time; repeat the command for the rest")
    for job in jobs:  # one row's failure has not held up the others
        job.result()
    if "online" in wanted:
        results.fill("rates", "online pong", online)


if __name__ == "__main__":
    everything, parser = ["all_cores", *CASES, "online"], argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", help=", ".join(everything))
    parser.add_argument("--minutes", type=float, help="stop after this long")
    arguments = parser.parse_args()
    if strangers := set(arguments.cases).difference(everything):
        parser.error(f"there is no case {min(strangers)}")
    if arguments.minutes:
        measuring.deadline = time.monotonic() + 60 * arguments.minutes
    main(arguments.cases or everything)
