"""Random generators that belong to one run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_IN_USE = threading.RLock()
"""Torch's default generators are one for the process, so threads take turns with them."""


class Randomness:
    """While `active`, it stands in for torch's default generators.

    Losses and layers can then call `torch.rand` as usual, and neither read nor disturb the state of
    the process or of another run.
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        self._cpu = torch.Generator().manual_seed(seed)
        self._cuda = torch.Generator(device).manual_seed(seed) if device.type == "cuda" else None

    @contextmanager
    def active(self) -> Iterator[None]:
        with _IN_USE, self._on_card():
            outside = torch.get_rng_state()
            torch.set_rng_state(self._cpu.get_state())
            try:
                yield
            finally:
                self._cpu.set_state(torch.get_rng_state())
                torch.set_rng_state(outside)

    def state_dict(self) -> dict[str, Any]:
        """As of the last time that it was left."""
        on_card = None if self._cuda is None else self._cuda.get_state()
        return {"rng": self._cpu.get_state(), "cuda_rng": on_card}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._cpu.set_state(state["rng"])
        if self._cuda is not None and state["cuda_rng"] is not None:
            self._cuda.set_state(state["cuda_rng"])

    @contextmanager
    def _on_card(self) -> Iterator[None]:
        """The state is shared, not copied, so a graph recorded meanwhile is registered with it."""
        if self._cuda is None:
            yield
            return
        default = torch.cuda.default_generators[self._cuda.device.index or 0]
        outside = default.graphsafe_get_state()
        default.graphsafe_set_state(self._cuda)
        try:
            yield
        finally:
            default.graphsafe_set_state(outside)
