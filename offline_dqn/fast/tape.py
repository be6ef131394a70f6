"""A run of NumPy layers as one step of autograd, which costs far less than a step for each."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from offline_dqn.errors import UserError


class Node:
    """Vectors (count, channels), and the gradient that later layers add up for them."""

    def __init__(self, vectors: np.ndarray, needs_gradient: bool = True) -> None:
        self.vectors, self.needs_gradient = vectors, needs_gradient
        self.summed: np.ndarray | None = None

    @property
    def gradient(self) -> np.ndarray:
        if self.summed is None:
            self.summed = np.zeros(self.vectors.shape, np.float32)
        return self.summed


class Tape:
    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.steps: list[tuple[Node, Callable[[np.ndarray], tuple[np.ndarray, ...]]]] = []

    def record(
        self, output: Node, backward: Callable[[np.ndarray], tuple[np.ndarray, ...]], *read: Tensor
    ) -> None:
        """`backward` adds to the gradients of its input nodes, and returns those of `read`."""
        self.steps.append((output, backward))
        self.tensors[:0] = read

    def backward(self, gradient: np.ndarray) -> list[np.ndarray]:
        """From the last node's gradient, those of `tensors`."""
        found: list[np.ndarray] = []
        self.steps[-1][0].summed = gradient
        for output, backward in reversed(self.steps):
            found += backward(output.gradient)
            output.summed = None
        return found


def array(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True)


def as_tensor(tape: Tape, last: Node) -> Tensor:
    """The vectors of the tape's last node, as a tensor that autograd can pass back through."""
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tape.tensors)):
        return torch.from_numpy(last.vectors)
    return _Replay.apply(last.vectors, tape, *tape.tensors)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, outputs: np.ndarray, tape: Tape, *read: Tensor) -> Tensor:
        ctx.tape = tape
        ctx.save_for_backward(*read)  # so that torch notices any change to them meanwhile
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise UserError("gradients of gradients need the plain layers; set fast_paths=false")
        found = ctx.tape.backward(array(gradients[0].contiguous()))
        pairs = zip(found, ctx.saved_tensors, strict=True)
        return None, None, *(torch.from_numpy(each) for each, _ in pairs)
