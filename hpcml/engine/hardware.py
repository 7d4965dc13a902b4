"""The devices at hand, and the process-wide settings that training needs."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from hpcml.engine.shortcuts import seed_torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def usable_cpus() -> int:
    """Fewer than the machine's, inside an allocation."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_gpus() -> int:
    return torch.cuda.device_count()


def device(use_gpu: bool) -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if use_gpu else torch.device("cpu")


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def on_stream(device: torch.device, slot: int) -> AbstractContextManager[object]:
    """The same few streams serve member after member, since torch caches memory for each."""
    return torch.cuda.stream(_stream(device, slot)) if device.type == "cuda" else nullcontext()


@cache
def _stream(device: torch.device, slot: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """In float32, with the same random numbers each time, as for draws from a posterior."""
    with torch.no_grad(), true_float32(), torch.random.fork_rng([device] if device.type == "cuda" else []):
        seed_torch(0, device)
        yield


@contextmanager
def true_float32() -> Iterator[None]:
    """cuDNN would otherwise round convolutions to TF32, and pick its algorithms by timing them."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
        yield


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


@contextmanager
def repeatable(device: torch.device, threads: int) -> Iterator[None]:
    """Repeatable arithmetic. The caller, which may be a notebook, gets its own settings back."""
    on_gpu = device.type == "cuda"
    their_threads = torch.get_num_threads()
    keep_freed_memory()
    torch.set_num_threads(threads)
    try:
        determinism = _deterministic_cuda() if on_gpu else nullcontext()
        with torch.random.fork_rng([device] if on_gpu else []), torch.enable_grad(), determinism:
            yield
    finally:
        torch.set_num_threads(their_threads)


@contextmanager
def _deterministic_cuda() -> Iterator[None]:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    # That mode also fills each new tensor with NaN, a kernel launch that we can do without.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        with true_float32():
            yield
    finally:
        torch.set_deterministic_debug_mode(before)
