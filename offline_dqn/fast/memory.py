"""How much of a GPU's memory a learner takes, its dataset aside."""

import copy

import torch
from torch import Tensor, nn

from offline_dqn.fast.block_target import BLOCK_SAMPLES
from offline_dqn.settings import Learning

_WORKSPACE_BYTES = 2**28
"""For the stream's cuBLAS and cuDNN workspaces, and the allocator's rounding."""
_WEIGHT_COPIES = 12
"""Online, target, gradients in each graph, the optimiser's two, and the self-check's snapshot."""
_ACTIVATION_COPIES = 4
"""Two online passes and their gradients."""


def learner_bytes(network: nn.Module, settings: Learning) -> int:
    """An estimate on the high side, from one observation's pass through the encoder."""
    observation = torch.zeros(
        1, *settings.observations.shape, dtype=getattr(torch, settings.observations.dtype)
    )
    floats = [observation.numel(), settings.quantiles**2 * (settings.head == "quantile")]
    encoder = copy.deepcopy(getattr(network, "encoder", nn.Identity())).to("meta")
    for module in encoder.modules():
        module.register_forward_hook(
            lambda _, __, output: floats.append(output.numel() if isinstance(output, Tensor) else 0)
        )
    encoder.eval()(observation.to("meta"))
    steps = settings.batch_size * getattr(network, "context", 1)
    activations = sum(floats) * (_ACTIVATION_COPIES * steps + max(steps, BLOCK_SAMPLES))
    weights = sum(weight.numel() for weight in network.parameters())
    return _WORKSPACE_BYTES + 4 * (_WEIGHT_COPIES * weights + activations)
