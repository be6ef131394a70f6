"""A policy as an ONNX graph that runs without this package."""

import copy
import logging
import warnings
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from offline_dqn.agents.policy import Policy
from offline_dqn.errors import UserError
from offline_dqn.files import replacing


class _Greedy(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self._policy, self._own = policy.network, policy, policy.own_actions

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        if len(inputs) == 1:
            preferences = self._policy.decision(*inputs).preferences
        else:
            observations, returns, actions, *rest = inputs
            if self._own:
                actions = torch.tensor(self._own)[actions]
            window = (observations, returns, actions, *rest)
            preferences = self.network.decide_window(self._policy.task, *window).preferences
        if self._own:
            preferences = preferences[:, self._own]
        return preferences.argmax(1), preferences


def export_onnx(policy: Policy, out: Path) -> None:
    """`observations`, (N, ...) as stored, to `actions` (N,) and `preferences` (N, actions)."""
    policy = replace(policy, network=copy.deepcopy(policy.network).cpu())
    wanted = policy.architecture.observations
    inputs = policy.network.example_inputs(
        torch.zeros(2, *wanted.shape, dtype=getattr(torch, wanted.dtype))
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=Warning):
            program = torch.onnx.export(
                _Greedy(policy).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["actions", "preferences"],
                dynamic_shapes=(tuple({0: "batch"} for _ in inputs),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise UserError(f"this policy's network has no ONNX form: {cause}") from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which hold this machine's paths
    program.model.metadata_props["protocol"] = policy.protocol.model_dump_json()
    with replacing(out) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())
