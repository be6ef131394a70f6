"""d3rlpy, set up as in its own Atari reproduction scripts."""

from typing import Any

import d3rlpy
from serve import ALPHA, BATCH, EPS, IQN_SAMPLES, LR, QUANTILES, SYNC, Job, Update, serve


def algorithm(case: str, num_actions: int, device: str = "cpu", logit_penalty: float = 0.01) -> Any:
    shared: dict[str, Any] = {
        "learning_rate": LR,
        "optim_factory": d3rlpy.optimizers.AdamFactory(eps=EPS),
        "batch_size": BATCH,
        "observation_scaler": d3rlpy.preprocessing.PixelObservationScaler(),
        "compile_graph": device != "cpu",
    }
    if case == "iqn":
        shared["q_func_factory"] = d3rlpy.models.IQNQFunctionFactory(n_quantiles=IQN_SAMPLES)
    if case == "dt":  # the sizes of our conf/algo/dt.yaml
        encoder = d3rlpy.models.PixelEncoderFactory(feature_size=128, exclude_last_activation=True)
        shared |= {"batch_size": 16, "context_size": 8, "num_layers": 2, "num_heads": 4}
        shared |= {"encoder_factory": encoder, "max_timestep": 27_000}
        shared |= dict.fromkeys(("attn_dropout", "resid_dropout", "embed_dropout"), 0.0)
    elif case != "bc":
        shared["target_update_interval"] = SYNC
    if case in ("quantile_cql", "qrdqn"):
        shared["q_func_factory"] = d3rlpy.models.QRQFunctionFactory(n_quantiles=QUANTILES)
    kind, own = {
        "quantile_cql": (d3rlpy.algos.DiscreteCQLConfig, {"alpha": ALPHA}),
        "double_cql": (d3rlpy.algos.DiscreteCQLConfig, {"alpha": ALPHA}),
        "dqn": (d3rlpy.algos.DQNConfig, {}),
        "qrdqn": (d3rlpy.algos.DoubleDQNConfig, {}),
        "iqn": (d3rlpy.algos.DoubleDQNConfig, {}),
        "dt": (d3rlpy.algos.DiscreteDecisionTransformerConfig, {}),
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
        trajectory_slicer=d3rlpy.dataset.FrameStackTrajectorySlicer(4),
        action_space=d3rlpy.ActionSpace.DISCRETE,
        action_size=int(data["num_actions"]),
    )
    learner = algorithm(job["case"], int(data["num_actions"]), job["device"])
    if job["case"] == "dt":
        sizes = learner.batch_size, learner.config.context_size
        return lambda: learner.update(buffer.sample_trajectory_batch(*sizes))
    return lambda: learner.update(buffer.sample_transition_batch(BATCH))


if __name__ == "__main__":
    serve("d3rlpy", build)
