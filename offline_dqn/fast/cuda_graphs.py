"""CUDA graphs. A batch of 32 is bound by kernel launches, and a graph launches them all at once."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from offline_dqn.errors import UserError

Work = Callable[[], None]

WARM_UP_CALLS = 3
_CHECKED_CALLS = 2
"""The second shows whatever a recording has frozen, such as a random draw or a Python counter."""
_TOLERANCE = 0.1
"""Of the distance that the weights move. Rounding is far below it, and other batches far above."""
STREAMS = 32
"""torch hands out this many of each priority, and then the same ones again."""
_owners: weakref.WeakValueDictionary[torch.cuda.Stream, Any] = weakref.WeakValueDictionary()


def stream_for(owner: Any, device: torch.device, priority: int = 0) -> torch.cuda.Stream:
    """One that no other living owner has, while there are any: work on one stream takes turns."""
    for _ in range(STREAMS):
        if (stream := torch.cuda.Stream(device, priority)) not in _owners:
            break
    _owners[stream] = owner
    return stream


@contextmanager
def on_stream(stream: torch.cuda.Stream | None) -> Iterator[None]:
    """Queue work on `stream`, after the caller's work so far and before the caller's next."""
    if stream is None or (outside := torch.cuda.current_stream(stream.device)) == stream:
        yield
        return
    stream.wait_stream(outside)
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        outside.wait_stream(stream)


def record(work: Work) -> Work:
    """Recording runs nothing. It registers the generator in use, so each replay draws afresh."""
    graph = torch.cuda.CUDAGraph()
    # Other threads may use the card meanwhile, to act.
    with torch.cuda.graph(
        graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"
    ):
        work()
    return graph.replay


class Recordings:
    """A learner's work of each kind is done plainly a few times, and from then on replayed."""

    def __init__(self, learner: Any, record: Callable[[Work], Work] = record) -> None:
        # With no cycle, a finished run's graphs are freed at once, and never in mid-recording.
        self._learner, self._record = weakref.proxy(learner), record
        self.checked = False
        self.clear()

    def clear(self) -> None:
        self._calls: Counter[int] = Counter()
        self._replays: dict[int, Work] = {}
        self._tiles = [memory.tiles for memory in self._learner.sampler.memories]

    def run(self, kind: int, work: Work) -> None:
        memories = self._learner.sampler.memories
        if any(each.tiles is not tiles for each, tiles in zip(memories, self._tiles, strict=True)):
            self.clear()  # an online replay has moved its frames
        self._calls[kind] += 1
        if self._calls[kind] == WARM_UP_CALLS + 1:
            with self._learner.randomness.active():
                self._replays[kind] = self._record(work)
            if not self.checked:
                self._check(self._replays[kind], work)
        with self._learner.randomness.active():
            self._replays.get(kind, work)()

    @torch.no_grad()
    def _weights(self) -> Tensor:
        return torch.cat([weight.flatten() for weight in self._learner.network.parameters()])

    def _check(self, replay: Work, work: Work) -> None:
        """Do the same updates both ways, and undo them."""
        state, start, moves = self._learner.state_dict(), self._weights(), []
        live = [leaf for leaf in tree_leaves(state) if isinstance(leaf, Tensor)]
        saved = [tensor.clone() for tensor in live]
        for way in (replay, work):
            with self._learner.randomness.active():
                for _ in range(_CHECKED_CALLS):
                    way()
            moves.append(self._weights() - start)
            for tensor, before in zip(live, saved, strict=True):
                tensor.copy_(before)
            self._learner.randomness.load_state_dict(state)
        if (gap := (moves[0] - moves[1]).norm() / moves[1].norm()) > _TOLERANCE:
            raise UserError(
                f"recorded updates differ from plain ones on this GPU, by {gap:.0%} of their "
                "size; a loss must not depend on Python values that change between updates. "
                "Set fast_paths=false to train without recording"
            )
        self.checked = True
