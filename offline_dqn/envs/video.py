"""A video of one episode."""

import subprocess
import tempfile
from contextlib import suppress
from itertools import chain
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from offline_dqn.envs.emulator import screens
from offline_dqn.envs.protocol import AnyEnvironment, Protocol
from offline_dqn.errors import UserError
from offline_dqn.files import replacing

_CONSOLE_FPS = 60
_EVEN_SIZE = "pad=ceil(iw/2)*2:ceil(ih/2)*2"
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
    height, width, _ = first.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, tempfile.TemporaryFile() as complaints:
        # imageio_ffmpeg's own writer ignores the exit status, and so a full disk.
        command = [
            *(imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", "-xerror"),
            *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}"),
            *("-r", str(_CONSOLE_FPS / skip), "-i", "-", "-vf", _EVEN_SIZE),
            *("-c:v", codec, "-pix_fmt", pixels, "-f", path.suffix[1:], f"file:{scratch}"),
        ]
        encoder = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=complaints)
        with suppress(BrokenPipeError), encoder:
            assert encoder.stdin
            encoder.stdin.writelines(screen.tobytes() for screen in chain([first], frames))
        complaints.seek(0)
        cause = complaints.readline().decode(errors="replace").strip()
        if encoder.wait() or cause:
            raise UserError(f"cannot write {path}: {cause or 'ffmpeg was stopped'}")
