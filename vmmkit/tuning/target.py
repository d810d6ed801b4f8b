"""Where and how a model will run."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from vmmkit.errors import VmmkitError
from vmmkit.plugin.specs import Precision
from vmmkit.settings import Backend


@dataclass(frozen=True)
class Target:
    device: torch.device
    dtype: torch.dtype
    backend: Backend

    @property
    def onednn(self) -> bool:
        """Whether to call oneDNN directly. torch's default, MKL, runs at half speed on AMD processors."""
        x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
        usable = self.backend == "tuned" and self.dtype != torch.float16
        return x86 and usable and self.device.type == "cpu"

    @property
    def triton(self) -> bool:
        """Whether to use Triton kernels."""
        return self.dtype == torch.float16 and kernels_run_on(self.device)

    @property
    def processors(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).multi_processor_count
        return torch.get_num_threads()


def pick_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", name):
        raise VmmkitError(f"device must be auto, cpu, mps, cuda or cuda:N, not {name!r}")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "mps" and not torch.backends.mps.is_available():
        raise VmmkitError("device mps is not available; try --device cpu")
    if not name.startswith("cuda"):
        return torch.device(name)
    count = torch.cuda.device_count()
    # Under torchrun, each process of a node takes its own GPU.
    index = int(name.partition(":")[2] or int(os.environ.get("LOCAL_RANK", 0)) % max(count, 1))
    if index >= count:
        raise VmmkitError(f"device {name} is not available (torch sees {count} GPUs); try --device cpu")
    return torch.device("cuda", index)


def pick_dtype(device: torch.device, safe: tuple[Precision, ...]) -> torch.dtype:
    """The fastest of the precisions that a slot declares safe."""
    fast: tuple[Precision, ...] = ()
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0):
        fast = ("float16",)
    elif device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        fast = ("bfloat16",)
    return getattr(torch, next((name for name in fast if name in safe), "float32"))


def pick_backend(device: torch.device, wanted: Backend) -> Backend:
    """The wanted backend where it can run, and otherwise `tuned`."""
    return "tuned" if wanted == "compiled" and device.type == "cuda" and not _triton_works() else wanted


def kernels_run_on(device: torch.device) -> bool:
    """vmmkit's kernels are laid out for Hopper's shared memory, and were verified there."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0) and _triton_works()


@cache
def _triton_works() -> bool:
    """Besides its package, Triton needs a C compiler and Python's headers."""
    try:
        from triton.runtime import driver

        return driver.active.get_current_target() is not None
    except Exception:
        return False


@contextmanager
def true_float32() -> Iterator[None]:
    """By default cuDNN rounds the inputs of float32 convolutions to 11 bits, which deep samples do not survive."""
    cudnn: Any = torch.backends.cudnn
    if cudnn.conv.fp32_precision != "tf32":
        yield
        return
    cudnn.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32 = True
