"""What a game's ROM offers. Asking loads it, which takes a tenth of a second, once."""

from functools import cache
from typing import NamedTuple

FULL_ACTION_COUNT = 18


class Cartridge(NamedTuple):
    minimal_actions: tuple[int, ...]
    """As indices into the full action set."""
    screen_shape: tuple[int, int]
    modes: list[int]
    difficulties: list[int]


@cache
def cartridge(game: str) -> Cartridge:
    from ale_py import ALEInterface, LoggerMode, roms  # slow, and `report` does without it

    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.loadROM(str(roms.get_rom_path(game)))
    height, width = ale.getScreenDims()
    actions = tuple(action.value for action in ale.getMinimalActionSet())
    return Cartridge(
        actions, (height, width), ale.getAvailableModes(), ale.getAvailableDifficulties()
    )
