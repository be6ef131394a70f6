"""Logged episodes as a `Memory`. The runs of a process share one on each device."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from offline_dqn.data.frame_cache import cached_frames, map_frames
from offline_dqn.data.memory import CUT_SHORT, GAME_OVER, STEP, Memory
from offline_dqn.data.tiles import Tiling
from offline_dqn.envs.cartridge import FULL_ACTION_COUNT
from offline_dqn.errors import UserError
from offline_dqn.storage.dataset_file import DatasetFile

CARD_SHARE = 0.8
"""Frames that would take more of a GPU's free memory than this stay on the host."""

_in_use: WeakValueDictionary[tuple[Any, ...], Memory] = WeakValueDictionary()

TaskPart = tuple[DatasetFile, np.ndarray, int]
"""A dataset, the indices of some of its episodes, and its task."""


def fixed_memory(
    parts: Sequence[TaskPart], legal_actions: list[list[int]], key: str, device: str | torch.device
) -> Memory:
    """The episodes in order, a row for each step and one for the final frame. `key` names them."""
    datasets = [dataset for dataset, _, _ in parts]
    folder = cached_frames(datasets)
    device = torch.empty(0, device=device).device  # "cuda" is one particular card
    # The time tells a rebuilt cache from the damaged one that an older memory maps.
    name = (key, device, folder, (folder / "checksums").stat().st_mtime_ns)
    if (memory := _in_use.get(name)) is None:
        environment = datasets[0].header.protocol
        tiling = Tiling(environment.observations)
        tiles, tile_ids = map_frames(folder, tiling)
        if len(tile_ids) >= 2**31:
            raise UserError("these datasets are over the limit of 2 billion frames in one mixture")
        columns = _columns(parts, legal_actions)
        if len(columns["frames"]) == len(tile_ids):
            del columns["frames"]
        memory = Memory(
            tiles, tile_ids, tiling=tiling, clips_rewards=environment.clips_rewards, **columns
        )
        memory = _in_use[name] = _placed(memory, device)
    return memory


def _placed(memory: Memory, device: torch.device) -> Memory:
    if device.type == "cpu":
        return memory
    room = CARD_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else np.inf
    if len(memory) * memory.tile_ids[0].nbytes < room:
        compact = memory.compacted()
        if compact.frame_bytes < room:
            return compact.to(device)
    return memory.to(device, frames_too=False)


def _columns(parts: Sequence[TaskPart], legal_actions: list[list[int]]) -> dict[str, Any]:
    pieces, first_frame, several = [], 0, len(legal_actions) > 1
    for dataset, episodes, task in parts:
        piece = _episode_rows(dataset, episodes)
        piece["frames"] += first_frame
        first_frame += len(dataset) + len(dataset.starts)
        if several:
            piece["actions"] = np.array(legal_actions[task], np.uint8)[piece["actions"]]
            piece["tasks"] = np.full(len(piece["actions"]), task, np.uint8)
        pieces.append(piece)
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    if several:
        every = np.arange(FULL_ACTION_COUNT)
        columns["legal"] = np.stack([np.isin(every, actions) for actions in legal_actions])
    return {name: torch.from_numpy(values) for name, values in columns.items()}


def _episode_rows(dataset: DatasetFile, episodes: np.ndarray) -> dict[str, np.ndarray]:
    sizes, terminal = dataset.lengths[episodes] + 1, dataset.terminal[episodes]
    finals = sizes.cumsum() - 1

    def repeated(values: np.ndarray) -> np.ndarray:
        return values.astype(np.int32).repeat(sizes)

    history = np.arange(sizes.sum(), dtype=np.int32) - repeated(finals + 1 - sizes)
    steps = repeated(dataset.starts[episodes]) + history
    actions, rewards = (
        each.take(steps, mode="clip") for each in (dataset.actions, dataset.rewards)
    )
    actions[finals] = rewards[finals] = 0
    kinds = np.full(len(steps), STEP, np.uint8)
    kinds[finals] = np.where(terminal, GAME_OVER, CUT_SHORT)
    # Without a final frame, the last action has nothing to bootstrap from.
    kinds[finals[~(terminal | dataset.has_final_observation[episodes])] - 1] = CUT_SHORT
    return {
        "actions": actions,
        "rewards": rewards,
        "kinds": kinds,
        "history": history,
        "frames": steps + repeated(episodes),
    }
