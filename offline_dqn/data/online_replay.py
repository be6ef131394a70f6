"""The online agent's experience replay: a `Memory` that several emulators fill as a ring."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from offline_dqn.data.memory import CUT_SHORT, GAME_OVER, STEP, Memory
from offline_dqn.data.row_choice import WeightedRows
from offline_dqn.data.tiles import Tiling
from offline_dqn.envs.environment import Environment
from offline_dqn.storage.recorder import Stretch

SPARE_TILE_BYTES = 2**25
_NEGLIGIBLE_DISCOUNT = 1e-7
_STATISTICS_ROWS = 10_000


class Replay:
    """At time t, emulator i's frame is in row `t * lanes + i`, modulo the size."""

    def __init__(
        self,
        environment: Environment,
        capacity: int,
        lanes: int,
        n_step: int,
        gamma: float,
        device: torch.device,
        lost_life_ends_returns: bool = False,
    ) -> None:
        self._lanes, self._n_step, self._gamma = lanes, n_step, gamma
        self._lost_life_ends_returns = lost_life_ends_returns
        self._tiling, self._stack = Tiling(environment.observations), environment.observations.stack
        self._usable_times = -(-capacity // lanes)
        self._times = self._usable_times + n_step + self._stack - 1
        self._time = -1
        # For each lane, the times at which its episode, and its latest run of rewards, began.
        self._episode_starts, self._return_starts = np.zeros((2, lanes), np.int64)

        def zeros(dtype: torch.dtype, *row_shape: int) -> Tensor:
            return torch.zeros(self._times * lanes, *row_shape, dtype=dtype, device=device)

        self.memory = Memory(
            tiles=torch.zeros(1, self._tiling.words, dtype=torch.int32, device=device),
            tile_ids=zeros(torch.int32, self._tiling.per_frame),
            actions=zeros(torch.uint8),
            rewards=zeros(torch.float32),
            kinds=zeros(torch.uint8) + CUT_SHORT,
            history=zeros(torch.uint8),
            returns_to_go=zeros(torch.float32),
            tiling=self._tiling,
            clips_rewards=environment.clips_rewards,
            stride=lanes,
            is_ring=True,
        )
        self._rebuild_tiles(0)

    @property
    def ready(self) -> bool:
        """Whether any transition can be drawn yet."""
        return self._time >= self._n_step

    def add(self, stretch: Stretch, choice: WeightedRows) -> None:
        """Store these moves, and let `choice` draw the rows that now begin a whole transition."""
        for first in range(0, len(stretch.begins), self._usable_times):
            moves = Stretch(*(column[first : first + self._usable_times] for column in stretch))
            times = self._time + 1 + np.arange(len(moves.begins))
            self._store(moves, times)
            self._add_to_returns(moves, times)
            self._time = int(times[-1])
            # Some rows have lost a frame of their stack, and some now have their n successors.
            expired = self._rows(times + self._stack - 1)
            choice.admit(expired, torch.zeros_like(expired))
            complete = self._rows(times - self._n_step)
            choice.admit(complete, self.memory.kinds[complete] == STEP)

    def observation_statistics(self) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation of each entry, over the latest observations."""
        count = min(self._time + 1, self._usable_times, -(-_STATISTICS_ROWS // self._lanes))
        seen = self.memory.stacks(self._rows(self._time - np.arange(count))).float()
        return seen.mean(0), seen.std(0, correction=0)

    def state_dict(self) -> dict[str, Any]:
        filled = (self._time + 1) * self._lanes
        # Through NumPy, since torch would save all the storage behind a slice.
        columns = {
            name: torch.from_numpy(column[:filled].cpu().numpy())
            for name, column in self.memory.tensors().items()
            if name != "tiles"
        }
        return {
            "time": self._time,
            "starts": [self._episode_starts.tolist(), self._return_starts.tolist()],
            "columns": columns,
            "tiles": torch.from_numpy(self._table.rows),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._time = state["time"]
        self._episode_starts, self._return_starts = np.array(state["starts"])
        for name, saved in state["columns"].items():
            getattr(self.memory, name)[: len(saved)] = saved
        self.memory.tiles = state["tiles"]
        self._rebuild_tiles(0)

    def _rows(self, times: np.ndarray) -> Tensor:
        rows = (times % self._times * self._lanes)[:, None] + np.arange(self._lanes)
        return torch.from_numpy(rows.ravel()).to(self.memory.device)

    def _put(self, column: Tensor, rows: Tensor, values: np.ndarray) -> None:
        column[rows] = torch.from_numpy(values).flatten(0, 1).to(column.device, column.dtype)

    def _ends_returns(self, moves: Stretch) -> np.ndarray:
        return moves.game_over | (moves.life_lost & self._lost_life_ends_returns)

    def _store(self, moves: Stretch, times: np.ndarray) -> None:
        memory, before, now = self.memory, self._rows(times - 1), self._rows(times)
        self._put(memory.actions, before, moves.actions)
        self._put(memory.rewards, before, moves.rewards)
        self._put(memory.tile_ids, now, self._encode(moves.frames))
        endings = [self._ends_returns(moves), moves.time_limit]
        self._put(memory.kinds, now, np.select(endings, [GAME_OVER, CUT_SHORT], STEP))
        begins = torch.from_numpy(moves.begins.ravel()).to(memory.device)
        abandoned = begins & (memory.kinds[before] == STEP)
        memory.kinds[before] = memory.kinds[before].masked_fill(abandoned, CUT_SHORT)
        starts = np.maximum.accumulate(np.where(moves.begins, times[:, None], self._episode_starts))
        self._put(memory.history, now, np.minimum(times[:, None] - starts, self._stack - 1))
        self._episode_starts = starts[-1]

    def _add_to_returns(self, moves: Stretch, times: np.ndarray) -> None:
        """An episode in play has the returns of a logged one that was cut short just now."""
        returns, gamma = self.memory.returns_to_go, self._gamma
        assert returns is not None
        rewards = moves.rewards.clip(-1, 1) if self.memory.clips_rewards else moves.rewards
        goes_on = ~(self._ends_returns(moves) | moves.time_limit)
        fresh = np.zeros((len(times) + 1, self._lanes))  # of the rows at times[0] - 1 and later
        for move in reversed(range(len(times))):
            total = rewards[move] + gamma * goes_on[move] * fresh[move + 1]
            fresh[move] = total * ~moves.begins[move]
        self._put(returns, self._rows(np.append(self._time, times)), fresh)

        ages = self._time - self._return_starts
        horizon = math.log(_NEGLIGIBLE_DISCOUNT, gamma) if 0 < gamma < 1 else self._times * gamma
        reach = min(ages[fresh[0] != 0].max(initial=0), int(horizon), self._times - len(times) - 1)
        back = np.arange(1, reach + 1)[:, None]
        gains = torch.from_numpy((gamma**back * fresh[0] * (back <= ages)).ravel())
        returns[self._rows(self._time - back[:, 0])] += gains.to(returns)
        restarts = np.where(moves.begins | ~goes_on, times[:, None] + ~goes_on, 0)
        self._return_starts = np.maximum(self._return_starts, restarts.max(0))

    def _encode(self, frames: np.ndarray) -> np.ndarray:
        """Tile ids (moves, lanes, tiles). Lane by lane, as a tile mostly repeats the one before."""
        moves, lanes, *shape = frames.shape
        if self._table.room < (needed := moves * lanes * self._tiling.per_frame):
            self._rebuild_tiles(needed)
        known = self._table.count
        ids = self._tiling.encode(frames.swapaxes(0, 1).reshape(-1, *shape), self._table)
        if not self.memory.tiles.is_cpu:
            added = torch.from_numpy(self._table.rows[known:])
            self.memory.tiles[known : self._table.count] = added
        return ids.reshape(lanes, moves, -1).swapaxes(0, 1)

    def _rebuild_tiles(self, room: int) -> None:
        """Drop the tiles of overwritten frames, so that memory follows capacity, not run length."""
        memory = self.memory
        ids, tiles = memory.tile_ids.cpu().numpy(), memory.tiles.cpu().numpy()
        live = np.zeros(len(tiles), bool)
        live[ids] = True
        spare = SPARE_TILE_BYTES // tiles[0].nbytes
        self._table = self._tiling.table(2 * int(live.sum()) + spare + room + 1)
        renumbered = np.zeros(len(tiles), np.int32)
        renumbered[live] = self._table.add(tiles[live][None])[0]
        memory.tile_ids.copy_(torch.from_numpy(renumbered[ids]))
        memory.tiles = torch.from_numpy(self._table.storage).to(memory.device)
