"""Our speed on a CPU beside the peers'. Run it on an idle machine: about 20 minutes on 2 cores.

python -m benchmarks.cpu [learners] [collection] [sweep]
"""

import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.environments import peer_python
from benchmarks.measuring import GAMES, SAME_MATHS, collect, played, spread, store, train
from benchmarks.peer import Peer
from offline_dqn.envs.emulator import Emulators
from offline_dqn.envs.protocol import Protocol
from offline_dqn.files import shipped
from offline_dqn.system import usable_cores

REPEATS = 3
UPDATES = 104
PEER_SECONDS = 1.2
SB3_STEPS_A_CALL = 32


class Case(NamedTuple):
    ours: str
    peers: list[str]
    threads: tuple[int, ...] = (1,)
    games: tuple[str, ...] = ("pong",)


CASES = {
    "quantile_cql": Case(
        "algo=cql algo.alpha=1 double=true", ["tianshou", "d3rlpy"], (1, 2), (*GAMES,)
    ),
    "cql": Case("algo=cql algo.alpha=1 head=scalar", ["torchrl"], (1,), (*GAMES,)),
    "dqn": Case("algo=dqn", ["tianshou", "torchrl", "sb3"], (1,), (*GAMES,)),
    "double_cql": Case("algo=cql algo.alpha=1 head=scalar double=true", ["d3rlpy"]),
    "qrdqn": Case("algo=qrdqn double=true", ["tianshou", "d3rlpy"]),
    "c51": Case("algo=dqn head=c51 double=true", ["tianshou"]),
    "bcq": Case("algo=bcq", ["tianshou", "d3rlpy"]),
    "bc": Case("algo=bc", ["d3rlpy"]),
    "rem": Case("algo=rem", []),
    "hl_gauss": Case("algo=dqn head=hl_gauss", []),
    "iql": Case("algo=iql", []),
}


def frames_of(game: str) -> Path:
    agent = [f"policy={shipped('datasets') / 'pong-quickstart-v0.agent.pt'}"] * (game == "pong")
    return played(game, 12_000, "emulators=4", *agent)


def learners() -> dict[str, Any]:
    peers = {
        name: Peer(name, peer_python(name)) for name in ("tianshou", "d3rlpy", "torchrl", "sb3")
    }
    rates: dict[tuple[str, str, int], dict[str, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for _ in range(REPEATS):  # outermost, so that a slow minute touches every entrant alike
        for name, case in CASES.items():
            for game in case.games:
                for threads in case.threads:
                    cell, data = rates[name, game, threads], frames_of(game)
                    words = [
                        *SAME_MATHS,
                        *case.ours.split(),
                        f"dataset={data}",
                        f"threads={threads}",
                    ]
                    _, [result] = train(*words, "device=cpu", f"updates={UPDATES}", "eval.points=1")
                    cell["ours"].append(result["updates_per_second"])
                    for peer in case.peers:
                        cell[peer].append(peers[peer].rate(name, data, threads, PEER_SECONDS))
                    print(
                        name,
                        game,
                        threads,
                        {key: round(cell[key][-1], 1) for key in cell},
                        flush=True,
                    )
    rows = [
        {"case": name, "game": game, "threads": threads, **_beside_the_fastest(cell)}
        for (name, game, threads), cell in rates.items()
    ]
    return {"versions": {name: peer.version for name, peer in peers.items()}, "rows": rows}


def collection() -> dict[str, Any]:
    """Ours is the difference between a long command and a short one, so start-up cancels."""
    sb3, cores = Peer("sb3", peer_python("sb3")), usable_cores()
    online: dict[str, list[float]] = defaultdict(list)
    random: dict[str, list[float]] = defaultdict(list)

    def marginal(short: int, long: int, *words: str) -> float:
        first, second = (collect(*words, "device=cpu", f"steps={n}").seconds for n in (short, long))
        return (long - short) / (second - first)

    for game in GAMES:
        online["ours"].append(
            marginal(400, 3200, f"game={game}", "recipe=paper", "warmup_steps=320")
        )
        online["sb3"].append(SB3_STEPS_A_CALL * sb3.rate("online", frames_of(game), cores, 4))
    for _ in range(REPEATS):
        random["ours"].append(marginal(1000, 61_000, "game=seaquest", "policy=random"))
        random["bare emulator"].append(_bare_rate("seaquest", cores))
    by_game = {
        game: {name: round(online[name][n], 1) for name in online} for n, game in enumerate(GAMES)
    }
    return {
        "online": _beside_the_fastest(online),
        "online_by_game": by_game,
        "random": _beside_the_fastest(random),
    }


def sweep() -> dict[str, Any]:
    """Whole commands, start-up included."""
    words = [*SAME_MATHS, f"dataset={frames_of('pong')}", "device=cpu", "updates=2400"]
    one, _ = train(*words, "threads=1")
    four, _ = train("-m", *words, "seed=0,1,2,3")
    seconds = {"one_run": round(one.seconds, 1), "four_runs": round(four.seconds, 1)}
    return {"seconds": seconds, "ratio": round(4 * one.seconds / four.seconds, 2)}


def _bare_rate(game: str, cores: int, calls: int = 1000) -> float:
    emulators = Emulators(Protocol(game=game), 16, cores)
    emulators.reset(np.arange(16))
    moves = np.random.default_rng(0).integers(emulators.num_actions, size=(calls, 16))
    started = time.perf_counter()
    for actions in moves:
        emulators.send(actions)
        emulators.receive()
    return moves.size / (time.perf_counter() - started)


def _beside_the_fastest(cell: dict[str, list[float]]) -> dict[str, Any]:
    rates = {name: spread(values) for name, values in cell.items()}
    peers = {name: figures["median"] for name, figures in rates.items() if name != "ours"}
    fastest = max(peers, key=peers.__getitem__, default=None)
    ratio = round(rates["ours"]["median"] / peers[fastest], 2) if fastest else None
    return {"per_second": rates, "fastest_peer": fastest, "ratio": ratio}


if __name__ == "__main__":
    for part in (learners, collection, sweep):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            store(part.__name__, part())
