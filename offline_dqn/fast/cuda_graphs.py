"""CUDA graphs. A batch of 32 is bound by kernel launches, and a graph launches them all at once."""

from collections.abc import Callable

import torch

WARM_UP_CALLS = 3


class Graphed:
    """Calls `work`, then records it and replays the recording.

    The warm-up calls are real ones, and recording runs nothing, so every call does the work once.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._calls = 0
        self._stream = torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._work()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._work()
        self._graph.replay()
