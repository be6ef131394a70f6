"""d3rlpy, set up as in its own Atari reproduction scripts."""

from typing import Any

import d3rlpy
from serve import ALPHA, BATCH, EPS, LR, QUANTILES, SYNC, Job, Update, serve


def algorithm(case: str, num_actions: int, device: str = "cpu", logit_penalty: float = 0.01) -> Any:
    shared: dict[str, Any] = {
        "learning_rate": LR,
        "optim_factory": d3rlpy.optimizers.AdamFactory(eps=EPS),
        "batch_size": BATCH,
        "observation_scaler": d3rlpy.preprocessing.PixelObservationScaler(),
        "compile_graph": device != "cpu",
    }
    if case != "bc":
        shared["target_update_interval"] = SYNC
    if case in ("quantile_cql", "qrdqn"):
        shared["q_func_factory"] = d3rlpy.models.QRQFunctionFactory(n_quantiles=QUANTILES)
    kind, own = {
        "quantile_cql": (d3rlpy.algos.DiscreteCQLConfig, {"alpha": ALPHA}),
        "double_cql": (d3rlpy.algos.DiscreteCQLConfig, {"alpha": ALPHA}),
        "dqn": (d3rlpy.algos.DQNConfig, {}),
        "qrdqn": (d3rlpy.algos.DoubleDQNConfig, {}),
        "bcq": (d3rlpy.algos.DiscreteBCQConfig, {"beta": logit_penalty}),
        "bc": (d3rlpy.algos.DiscreteBCConfig, {"beta": 0.0}),
    }[case]
    learner = kind(**shared, **own).create("cpu:0" if device == "cpu" else "cuda:0")
    learner.create_impl((4, 84, 84), num_actions)
    return learner


def build(job: Job, data: Any) -> Update:
    buffer = d3rlpy.dataset.MDPDataset(
        data["observations"][:, None],
        data["actions"],
        data["rewards"],
        data["terminals"],
        data["timeouts"],
        transition_picker=d3rlpy.dataset.FrameStackTransitionPicker(4),
        action_space=d3rlpy.ActionSpace.DISCRETE,
        action_size=int(data["num_actions"]),
    )
    learner = algorithm(job["case"], int(data["num_actions"]), job["device"])
    return lambda: learner.update(buffer.sample_transition_batch(BATCH))


if __name__ == "__main__":
    serve("d3rlpy", build)
