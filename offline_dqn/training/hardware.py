"""The device, threads and random state that a job runs with."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch

from offline_dqn.errors import UserError
from offline_dqn.settings import Learning, Machine
from offline_dqn.system import usable_cores

MAX_AUTO_THREADS = 4
"""Batches this small gain nothing from more."""


def choose_device(machine: Machine) -> torch.device:
    if machine.device != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if machine.device == "cuda":
        raise UserError(
            "device=cuda, but torch finds no CUDA GPU here; use device=cpu or device=auto"
        )
    return torch.device("cpu")


def thread_count(machine: Machine) -> int:
    return min(usable_cores(), MAX_AUTO_THREADS) if machine.threads == "auto" else machine.threads


def choose_precision(settings: Learning, device: torch.device) -> str:
    """`auto` is float32 on every device, until bfloat16 has been shown to score the same."""
    if settings.precision != "bfloat16":
        return "float32"
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise UserError("precision=bfloat16, but this GPU lacks it; use precision=float32")
    return "bfloat16"


@contextmanager
def configured(device: torch.device, threads: int) -> Iterator[None]:
    """Configure torch for one job, and leave it to the caller as it was."""
    _keep_freed_memory()
    cudnn: Any = torch.backends.cudnn
    wanted = torch.backends.cuda.matmul.fp32_precision
    before = torch.get_num_threads(), cudnn.benchmark, cudnn.conv.fp32_precision
    torch.set_num_threads(threads)
    if device.type == "cuda":  # convolutions round to TF32 only if the caller's products do
        cudnn.benchmark, cudnn.conv.fp32_precision = True, "tf32" if wanted == "tf32" else "ieee"
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        if device.type == "cuda":
            cudnn.benchmark, cudnn.conv.fp32_precision = before[1:]


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Adam's averages for dead units decay into denormals, which some CPUs take 100x longer on."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@cache
def _keep_freed_memory() -> None:
    """Stop glibc returning each update's tensors to the system, to fault them in for the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**27)


def describe_machine(device: torch.device) -> dict[str, Any]:
    """What results repeat on, bit for bit."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "cpu": models[0] if models else platform.processor(),
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
    }
