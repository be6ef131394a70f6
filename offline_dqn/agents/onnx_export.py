"""A policy as an ONNX graph that runs without this package."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from offline_dqn.agents.networks import Network
from offline_dqn.agents.policy import Policy
from offline_dqn.envs.protocol import FRAME_SHAPE, STACK
from offline_dqn.files import replacing


class _Greedy(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        preferences = self.network.decide(observations).preferences
        return preferences.argmax(1), preferences


def export_onnx(policy: Policy, out: Path) -> None:
    """`observations`, uint8 (N, 4, 84, 84), to `actions` (N,) and `preferences` (N, actions)."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            _Greedy(policy.network).eval(),
            (torch.zeros(2, STACK, *FRAME_SHAPE, dtype=torch.uint8),),
            input_names=["observations"],
            output_names=["actions", "preferences"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which hold this machine's paths
    program.model.metadata_props["protocol"] = policy.protocol.model_dump_json()
    with replacing(out) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())
