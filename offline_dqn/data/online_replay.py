"""The online agent's experience replay: a `Memory` that several emulators fill as a ring."""

from typing import Any

import numpy as np
import torch

from offline_dqn.data.memory import CUT_SHORT, GAME_OVER, STEP, Memory
from offline_dqn.data.row_choice import WeightedRows
from offline_dqn.data.tiles import TILE_WORDS, TILES_PER_FRAME, encode, tile_table
from offline_dqn.envs.protocol import STACK

MIN_TILES = 2**18


class Replay:
    """At time t, emulator i's frame is in row `t * lanes + i`, modulo the size."""

    def __init__(
        self, capacity: int, lanes: int, n_step: int, priority_exponent: float, device: torch.device
    ) -> None:
        self._lanes, self._n_step = lanes, n_step
        self._times = -(-capacity // lanes) + n_step + STACK
        self._time = -1
        self._in_episode = np.zeros(lanes, bool)
        size = self._times * lanes

        def zeros(dtype: torch.dtype, *row_shape: int) -> torch.Tensor:
            return torch.zeros(size, *row_shape, dtype=dtype, device=device)

        self.memory = Memory(
            tiles=torch.zeros(1, TILE_WORDS, dtype=torch.int32, device=device),
            tile_ids=zeros(torch.int32, TILES_PER_FRAME),
            actions=zeros(torch.uint8),
            rewards=zeros(torch.float32),
            kinds=zeros(torch.uint8) + CUT_SHORT,
            history=zeros(torch.uint8),
            stride=lanes,
            is_ring=True,
        )
        self.rows = WeightedRows(size, priority_exponent, device)
        self._lane_numbers = torch.arange(lanes, device=device)
        self._rebuild_tiles()

    @property
    def ready(self) -> bool:
        """Whether any transition can be drawn yet."""
        return self._time >= self._n_step

    def begin(self, frames: np.ndarray) -> None:
        """Start a new episode in every lane, cutting short any that is under way."""
        kinds = self.memory.kinds[self._at(self._time)]
        kinds.masked_fill_(kinds == STEP, CUT_SHORT)
        self._in_episode[:] = False
        self._append(frames, np.full(self._lanes, STEP))
        self._in_episode[:] = True

    def add(
        self,
        actions: np.ndarray,
        rewards: np.ndarray,
        frames: np.ndarray,
        game_over: np.ndarray,
        time_limit: np.ndarray,
        return_stops: np.ndarray,
    ) -> None:
        """One step of every emulator. After an ending, a lane's next frame begins an episode.

        Where `return_stops`, returns end as at a game over, but stacks go on.
        """
        now = self._at(self._time)
        self.memory.actions[now] = torch.from_numpy(actions)
        self.memory.rewards[now] = torch.from_numpy(rewards)
        kinds = np.select([game_over | return_stops, time_limit], [GAME_OVER, CUT_SHORT], STEP)
        self._append(frames, kinds)
        self._in_episode = ~(game_over | time_limit)

    def state_dict(self) -> dict[str, Any]:
        tensors = self.memory.tensors() | {"tiles": torch.from_numpy(self._table.rows)}
        return {"time": self._time, "memory": tensors, "rows": self.rows.tensors()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._time = state["time"]
        for name, tensor in state["memory"].items():
            setattr(self.memory, name, tensor.to(self.memory.device))
        self.rows.load(state["rows"])
        self._rebuild_tiles()

    def _at(self, time: int) -> slice:
        first = time % self._times * self._lanes
        return slice(first, first + self._lanes)

    def _append(self, frames: np.ndarray, kinds: np.ndarray) -> None:
        memory, before = self.memory, self._at(self._time)
        self._time += 1
        now = self._at(self._time)
        if self._table.room < self._lanes * TILES_PER_FRAME:
            self._rebuild_tiles()
        known = self._table.count
        memory.tile_ids[now] = torch.from_numpy(encode(frames, self._table))
        if not memory.tiles.is_cpu:
            memory.tiles[known : self._table.count] = torch.from_numpy(self._table.rows[known:])
        continues = torch.from_numpy(self._in_episode).to(memory.device)
        memory.history[now] = (memory.history[before] + 1).clamp(max=STACK - 1) * continues
        memory.kinds[now] = torch.from_numpy(kinds)

        # One time step now has its n successors, and one has lost the oldest frame of its stack.
        complete, expired = self._at(self._time - self._n_step), self._at(self._time + STACK - 1)
        admitted = memory.kinds[complete] == STEP
        self.rows.admit(
            torch.cat([self._lane_numbers + complete.start, self._lane_numbers + expired.start]),
            torch.cat([admitted, torch.zeros_like(admitted)]),
        )

    def _rebuild_tiles(self) -> None:
        """Drop the tiles of overwritten frames, so that memory follows capacity, not run length."""
        memory = self.memory
        ids, tiles = memory.tile_ids.cpu().numpy(), memory.tiles.cpu().numpy()
        live = np.zeros(len(tiles), bool)
        live[ids] = True
        self._table = tile_table(2 * int(live.sum()) + MIN_TILES + self._lanes * TILES_PER_FRAME)
        renumbered = np.zeros(len(tiles), np.int32)
        renumbered[live] = self._table.add(tiles[live][None])[0]
        memory.tile_ids.copy_(torch.from_numpy(renumbered[ids]))
        memory.tiles = torch.from_numpy(self._table.storage).to(memory.device)
