"""What every reader returns, and the steps that they share."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from offline_dqn.envs.environment import MAX_EPISODE_STEPS
from offline_dqn.envs.pixels import frames_from_rgb
from offline_dqn.envs.protocol import FRAME_SHAPE, SCREEN_SHAPE, STACK
from offline_dqn.errors import UserError
from offline_dqn.storage.episode import EndReason
from offline_dqn.storage.limits import MAX_TRANSITIONS

BLOCK_ROWS = 256
RGB_SHAPE = (*SCREEN_SHAPE, 3)
_SHAPES = {
    FRAME_SHAPE,
    RGB_SHAPE,
    *((depth, *FRAME_SHAPE) for depth in (1, STACK)),
    *((*FRAME_SHAPE, depth) for depth in (1, STACK)),
}


class RawEpisode(NamedTuple):
    """Frames are already (T, 84, 84); the rest is as the source has it."""

    frames: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminal: bool
    final_frame: np.ndarray | None = None
    end_reason: EndReason | None = None
    """None: tell it from `terminal` and the length."""
    emulator_seed: int = -1
    start_step: int = -1


@dataclass
class Source:
    """None marks what the source does not say."""

    format: str
    episodes: Iterable[RawEpisode]
    transitions: int | None = None
    game: str | None = None
    protocol: dict[str, Any] | None = None
    rgb: bool = False
    rewards_clipped: bool | None = None
    lossy_frames: bool = False
    time_limits_are_terminals: bool = False
    notes: list[str] = field(default_factory=list)
    own_header: dict[str, Any] | None = None
    """The header of the dataset that this was exported from."""


class EncodedFrames:
    """A sequence of image files, sliceable like an array of their pixels."""

    def __init__(self, images: Any, image_format: str) -> None:
        self._images, self._format = images, image_format

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.stack([self._decode(data) for data in self._images[rows]])

    def _decode(self, data: Any) -> np.ndarray:
        with Image.open(io.BytesIO(data), formats=[self._format]) as image:
            if image.size[::-1] not in (FRAME_SHAPE, SCREEN_SHAPE):  # known before decoding
                check_frame_shape(image.size[::-1])
            return np.asarray(image)


def check_size(rows: int, limit: int = MAX_TRANSITIONS, what: str = "transitions") -> None:
    if rows > limit:
        raise UserError(f"it declares {rows:,} {what}, above the limit of {limit:,}")


def check_episode_length(steps: int) -> None:
    check_size(steps, MAX_EPISODE_STEPS, "steps in one episode")


def check_frame_shape(shape: tuple[int, ...]) -> None:
    if tuple(shape) not in _SHAPES:
        raise UserError(
            f"its observations have shape {tuple(shape)}, so this is not Atari data; expected "
            "84x84 frames, stacks of 4 of them, or 210x160 RGB screens"
        )


def newest_frames(observations: np.ndarray) -> np.ndarray:
    """uint8 (N, 84, 84) from N observations in any accepted shape."""
    check_frame_shape(observations.shape[1:])
    if observations.shape[1:] == RGB_SHAPE:
        return frames_from_rgb(_as_bytes(observations))
    if observations.ndim == 3:
        return _as_bytes(observations)
    stacks = (
        observations if observations.shape[2:] == FRAME_SHAPE else np.moveaxis(observations, 3, 1)
    )
    if stacks.shape[1] == STACK:
        forwards = (stacks[1:, -2] == stacks[:-1, -1]).all((1, 2)).sum()
        backwards = (stacks[1:, 1] == stacks[:-1, 0]).all((1, 2)).sum()
        if backwards > forwards + STACK:
            raise UserError("its stacks put the newest frame first; save them oldest first")
        if len(stacks) >= 2 * STACK and not forwards:
            raise UserError(
                "its stacks do not follow on from each other, so its rows are not in order"
            )
    return _as_bytes(stacks[:, -1])


def episode_frames(observations: Any) -> np.ndarray:
    """`newest_frames` of one episode's array on disk, read a block at a time."""
    check_episode_length(len(observations) - 1)
    if not isinstance(observations, EncodedFrames):
        check_frame_shape(observations.shape[1:])
    frames = np.empty((len(observations), *FRAME_SHAPE), np.uint8)
    for rows in blocks(len(observations)):
        frames[rows] = newest_frames(np.asarray(observations[rows]))
    return frames


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK_ROWS, rows)) for start in range(0, rows, BLOCK_ROWS))


def check_column(name: str, values: Any) -> None:
    if (
        tuple(values.shape[1:]) not in ((), (1,))
        or not values.shape
        or values.dtype.kind not in "biuf"
    ):
        raise UserError(f"{name} should hold one number a step, not {values.dtype} {values.shape}")


def column(name: str, values: Any) -> np.ndarray:
    """One number a step, whether it was saved as (T,) or as (T, 1)."""
    check_column(name, values)
    check_episode_length(len(values))
    return np.asarray(values[:]).reshape(-1)


def flags(name: str, values: Any) -> np.ndarray:
    numbers = column(name, values)
    if not np.isin(numbers, (0, 1)).all():
        raise UserError(f"{name} should hold only 0 and 1")
    return numbers.astype(bool)


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    scaled = pixels * 255.0 if pixels.dtype.kind == "f" and pixels.max() <= 1 else pixels
    rounded = np.rint(scaled)
    if not (np.abs(scaled - rounded) < 0.2).all() or rounded.min() < 0 or rounded.max() > 255:
        raise UserError("its pixels are neither whole numbers from 0 to 255 nor those over 255")
    return rounded.astype(np.uint8)
