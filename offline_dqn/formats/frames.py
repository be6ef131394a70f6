"""From observations as a source has them to the frames that a dataset holds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from offline_dqn.envs.environment import MAX_FRAME_VALUES, GymEnvironment, Observations
from offline_dqn.envs.pixels import frames_from_grey, frames_from_rgb, is_screen
from offline_dqn.envs.protocol import FRAME_SHAPE, FRAME_SIZE, STACK
from offline_dqn.envs.spaces import as_frame
from offline_dqn.errors import UserError
from offline_dqn.formats.source import check_size

ToStacks = Callable[[Any], np.ndarray]
"""From a block of observations to (rows, depth, *frame), with the newest frame last."""
_FLATTENED: dict[tuple[int, ...], tuple[int, ...]] = {
    (FRAME_SIZE**2,): FRAME_SHAPE,
    (STACK * FRAME_SIZE**2,): (STACK, *FRAME_SHAPE),
}


def take(observations: Any, rows: slice) -> Any:
    if isinstance(observations, dict):
        return {key: take(entry, rows) for key, entry in observations.items()}
    return np.asarray(observations[rows])


def arrays_in(observations: Any) -> list[Any]:
    if isinstance(observations, dict):
        return [array for entry in observations.values() for array in arrays_in(entry)]
    return [observations]


def space_of(observations: Any) -> Space:
    """A space for a source that states none."""
    if isinstance(observations, dict):
        return spaces.Dict({key: space_of(entry) for key, entry in observations.items()})
    if observations.dtype.kind not in "biuf":
        take(observations, slice(0, 1))  # a pickle has a message of its own
        raise UserError(f"its observations are {observations.dtype}, not numbers")
    check_size(np.prod(observations.shape[1:], dtype=float), MAX_FRAME_VALUES, "values a frame")
    dtype = np.uint8 if observations.dtype == np.uint8 else np.float32
    return spaces.Box(0, 255, observations.shape[1:], dtype)


def atari_picture(observations: Any) -> tuple[int, ...] | None:
    """The shape of one picture, if these are Atari's frames or screens, stacked or not."""
    if isinstance(observations, dict):
        return None
    picture = _arranged(np.empty((0, *observations.shape[1:]), bool)).shape[2:]
    whole_screen = is_screen(picture[:2]) and picture[2:] in ((), (3,))
    return picture if picture == FRAME_SHAPE or whole_screen else None


def atari_stacks(block: np.ndarray) -> np.ndarray:
    stacks = _as_bytes(_arranged(block))
    if stacks.shape[2:] == FRAME_SHAPE:
        return stacks
    return frames_from_rgb(stacks) if stacks.ndim == 5 else frames_from_grey(stacks)


def _arranged(block: np.ndarray) -> np.ndarray:
    """(rows, depth, height, width), and then colours if there are any."""
    axes = _squeezed(block.shape[1:])
    axes = _FLATTENED.get(axes, axes)
    block = block.reshape(len(block), *axes)
    if len(axes) == 3 and axes[-1] == STACK:
        return np.moveaxis(block, 3, 1)
    if len(axes) == 3 and axes[0] == 3:
        return np.moveaxis(block, 1, 3)[:, None]
    return block if axes[:1] == (STACK,) else block[:, None]


def gym_stacks(observations: Any, environment: GymEnvironment, space: Space) -> ToStacks:
    """How to read these as the environment's frames. `space` is what it shows before logging."""
    key = environment.observation_key
    if key is not None and isinstance(space, spaces.Dict):
        space = space[key]
    keyed = isinstance(observations, dict) and key in observations
    logged = observations[key] if keyed else observations
    frames = environment.frames
    arrange = _arrangement(logged, frames, space)
    if arrange is None:
        found = f"entries {list(logged)}" if isinstance(logged, dict) else logged.shape[1:]
        raise UserError(
            f"its observations have {'' if isinstance(logged, dict) else 'shape '}{found}, but "
            f"{environment.name} shows {frames}; name the right env=, or env=unknown to train "
            "without scores"
        )

    def to_stacks(block: Any) -> np.ndarray:
        values = arrange(block[key] if keyed else block).reshape(-1, 1, *frames.frame_shape)
        with np.errstate(over="ignore"):  # what is not finite is refused later, with its row
            return _as_bytes(values) if frames.dtype == "uint8" else values.astype(np.float32)

    return to_stacks


def _arrangement(logged: Any, frames: Observations, space: Space) -> ToStacks | None:
    if not isinstance(logged, dict):
        found, wanted = _squeezed(logged.shape[1:]), _squeezed(frames.frame_shape)
        if found == wanted:
            return np.asarray
        if frames.is_image and len(found) == 3 and (*found[1:], found[0]) == wanted:
            return lambda block: np.moveaxis(block.reshape(-1, *found), 1, 3)  # as d3rlpy wants
    structured = not isinstance(space, spaces.Box) and _fits(space, logged)
    return partial(_flattened, space) if structured else None


def parts_of(space: Space) -> dict[str, Space] | None:
    if isinstance(space, spaces.Tuple):
        return {str(index): part for index, part in enumerate(space)}
    return dict(space.items()) if isinstance(space, spaces.Dict) else None


def _fits(space: Space, logged: Any) -> bool:
    parts = parts_of(space)
    if isinstance(logged, dict):
        return bool(parts) and all(
            key in logged and _fits(part, logged[key]) for key, part in (parts or {}).items()
        )
    if parts is None:
        return _squeezed(logged.shape[1:]) == _squeezed(space.shape or ())
    numbers = isinstance(space, spaces.Tuple) and all(part.shape == () for part in space)
    return numbers and _squeezed(logged.shape[1:]) == _squeezed((len(parts),))


def _flattened(space: Space, block: Any) -> np.ndarray:
    return np.stack([as_frame(space, observation) for observation in _unbatched(space, block)])


def _unbatched(space: Space, block: Any) -> list[Any]:
    """The observations of a block, each as the environment would give it."""
    if parts := parts_of(space):
        if not isinstance(block, dict):
            block = dict(zip(parts, block.reshape(len(block), -1).T, strict=True))
        rows = zip(*(_unbatched(part, block[key]) for key, part in parts.items()), strict=True)
        as_tuples = isinstance(space, spaces.Tuple)
        return [row if as_tuples else dict(zip(parts, row, strict=True)) for row in rows]
    block = block.reshape(len(block), *(space.shape or ()))
    if isinstance(space, spaces.Box):
        return list(block)
    for value in np.unique(block, axis=0):
        if (value % 1).any() or not space.contains(value.astype(space.dtype)):
            raise UserError(f"it has the observation {value}, which is not in {space}")
    return list(block.astype(space.dtype))


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    fractions = pixels.dtype.kind == "f" and pixels.max() <= 1
    scaled = pixels * np.float32(255 if fractions else 1)
    rounded = np.rint(scaled)
    if not (np.abs(scaled - rounded) < 0.2).all() or rounded.min() < 0 or rounded.max() > 255:
        raise UserError("its pixels are neither whole numbers from 0 to 255 nor those over 255")
    return rounded.astype(np.uint8)
