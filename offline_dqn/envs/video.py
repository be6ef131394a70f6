"""A video of one episode."""

from contextlib import closing
from itertools import chain
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from offline_dqn.envs.emulator import screens
from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.errors import UserError
from offline_dqn.files import replacing

_CONSOLE_FPS = 60
_ENCODINGS = {
    ".mp4": ("libx264", "yuv420p"),
    ".webm": ("libvpx-vp9", "yuv420p"),
    ".gif": ("gif", "rgb8"),
}


def check_video_name(path: Path) -> None:
    if path.suffix not in _ENCODINGS:
        raise UserError(f"video={path} should end in {', '.join(_ENCODINGS)}")


def write_video(path: Path, environment: AnyEnvironment, seed: int, actions: np.ndarray) -> None:
    codec, pixels = _ENCODINGS[path.suffix]
    frames = screens(environment, seed, actions)
    first = next(frames)
    skip = environment.frame_skip if isinstance(environment, Protocol) else 2
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        encoder = imageio_ffmpeg.write_frames(
            scratch,
            first.shape[1::-1],
            fps=_CONSOLE_FPS / skip,
            codec=codec,
            pix_fmt_out=pixels,
            macro_block_size=2,
            output_params=["-f", path.suffix[1:]],
        )
        with closing(encoder):
            encoder.send(None)
            for screen in chain([first], frames):
                encoder.send(screen)
