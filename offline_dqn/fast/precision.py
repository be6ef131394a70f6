"""Encoders in bfloat16. Weights, values, targets and the optimiser stay in float32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def encoders_in(precision: str, *networks: nn.Module) -> Iterator[None]:
    """Meanwhile every module named `encoder` computes in `precision`."""
    if precision == "float32":
        yield
        return
    encoders = {encoder for network in networks for encoder in encoders_of(network)}
    for encoder in encoders:
        encoder.forward = partial(_in_bfloat16, encoder.forward)
    try:
        yield
    finally:
        for encoder in encoders:
            del encoder.forward


def encoders_of(network: nn.Module) -> list[nn.Module]:
    return [each for name, each in network.named_modules() if name.split(".")[-1] == "encoder"]


def _in_bfloat16(forward: Callable[[Tensor], Tensor], observations: Tensor) -> Tensor:
    # Cached casts of the weights do not survive in a CUDA graph.
    with torch.autocast(observations.device.type, torch.bfloat16, cache_enabled=False):
        return forward(observations).float()
