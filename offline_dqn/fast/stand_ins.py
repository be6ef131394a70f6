"""Methods in bfloat16, or compiled, that stand in for the plain ones only while a learner updates.

Acting, evaluation and copies of a network therefore always get the plain methods.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from offline_dqn.agents.heads import Head
from offline_dqn.errors import UserError

Method = Callable[..., Any]


class StandIns:
    def __init__(self) -> None:
        self._methods: dict[tuple[Any, str], Method] = {}

    def use_bfloat16(self, *networks: nn.Module) -> None:
        """For the encoders. Weights, values, targets and the optimiser stay in float32."""
        if not _encoders(networks):
            raise UserError(
                "precision=bfloat16 is for a module named `encoder`, and this algorithm's network "
                "has none; set precision=float32"
            )
        for encoder in _encoders(networks):
            self._wrap(encoder, "forward", _in_bfloat16)

    def compile(self, *networks: nn.Module) -> None:
        """The encoders and the heads' losses: the parts with many small kernels."""
        for encoder in _encoders(networks):
            self._wrap(encoder, "forward", _compiled)
        for module in networks[0].modules():
            if isinstance(module, Head):
                self._wrap(module, "td_loss", _compiled)

    @contextmanager
    def active(self) -> Iterator[None]:
        for (owner, name), method in self._methods.items():
            vars(owner)[name] = method
        try:
            yield
        finally:
            for owner, name in self._methods:
                del vars(owner)[name]

    def _wrap(self, owner: Any, name: str, wrapper: Callable[[Method], Method]) -> None:
        plain = partial(getattr(type(owner), name), owner)
        self._methods[owner, name] = wrapper(self._methods.get((owner, name), plain))


def _encoders(networks: tuple[nn.Module, ...]) -> list[nn.Module]:
    named = (each for network in networks for each in network.named_modules())
    return [module for name, module in named if name.rpartition(".")[2] == "encoder"]


def _in_bfloat16(forward: Method) -> Method:
    def run(observations: Tensor) -> Tensor:
        # Cached casts of the weights do not survive in a CUDA graph.
        with torch.autocast(observations.device.type, torch.bfloat16, cache_enabled=False):
            return forward(observations).float()

    return run


def _compiled(method: Method) -> Method:
    # With torch's own random kernels, the batches are those of a run that is not compiled.
    compiled = torch.compile(method, options={"fallback_random": True})

    def run(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            cause = str(error.inner_exception).splitlines()[0]
            raise UserError(f"torch.compile failed ({cause}); set compile=false") from error

    return run
