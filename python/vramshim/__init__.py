"""Asks vramshim about this process's GPU memory, and tells it to give its cache back.

Importing this module does not load the library. Start the program under it:

    vramshim run -- python train.py
"""

import ctypes
import operator
from typing import Any, NamedTuple, Optional, Tuple

__all__ = [
    "Error",
    "NotActiveError",
    "Stats",
    "check_now",
    "device_stats",
    "is_active",
    "pinned_stats",
    "release_cache",
    "stream_stats",
]

# From vramshim.h.
_APIS = {"cuda": 0, "hip": 1}
_SUCCESS, _INVALID_VALUE, _OUT_OF_MEMORY, _INACTIVE = 0, 1, 2, 3
_PINNED_HOST = -1
_NONE = 2**64 - 1
_RawStats = ctypes.c_uint64 * 16

_process = ctypes.CDLL(None)


class Error(RuntimeError):
    """vramshim could not do what was asked."""


class NotActiveError(Error):
    """This process is not under vramshim."""


class Stats(NamedTuple):
    """The memory of a device or a stream, or pinned memory, as this process uses it."""

    used_bytes: int
    """In live allocations, after rounding."""
    idle_bytes: int
    """Freed, and kept in the cache."""
    largest_free_bytes: int
    """The largest block among those."""
    unassigned_bytes: int
    """Cached, and held by no stream. This and the rest are of the whole device."""
    reserved_bytes: int
    """Charged to the cap."""
    limit_bytes: Optional[int]
    """The cap, or None."""
    device_free_bytes: Optional[int]
    """What is really free, whatever the cap. None if the device has no context."""
    device_total_bytes: int
    """The device's real size."""


def is_active() -> bool:
    """Whether this process is under vramshim, so that the other functions work."""
    try:
        _call("vramshim_find", None, None)
    except NotActiveError:
        return False
    return True


def device_stats(device: int = 0, *, api: Optional[str] = None) -> Stats:
    """The figures of a device, by this process's index for it.

    `api` is "cuda" or "hip". It is needed only in a process that uses both.
    """
    return _stats("vramshim_device_stats", _device(device), api, f"device {device}")


def stream_stats(stream: int = 0, *, api: Optional[str] = None) -> Stats:
    """The figures of a stream, by its handle. 0 is the current device's default stream."""
    handle = ctypes.c_void_p(operator.index(stream))
    return _stats("vramshim_stream_stats", handle, api, f"stream {stream:#x}")


def pinned_stats(*, api: Optional[str] = None) -> Stats:
    """The figures of pinned host memory."""
    # Every vendor has such figures, whether or not it is in use. Only one in use has a device.
    api = api or _ask("vramshim_device_stats", _device(0), _RawStats(), None, "GPU")
    return _stats("vramshim_device_stats", ctypes.c_int(_PINNED_HOST), api, "pinned memory")


def release_cache(device: Optional[int] = None, *, api: Optional[str] = None) -> int:
    """Gives one device's cache back to the driver, or every cache. Returns the bytes.

    It waits for the GPU's work on those blocks. A framework's own cache is not touched: call
    `torch.cuda.empty_cache()` or the like first.
    """
    freed = (ctypes.c_uint64 * 1)()
    if device is not None:
        _ask("vramshim_release_device", _device(device), freed, api, f"device {device}")
    elif api is not None:
        raise ValueError("give a device beside api, or neither to release every cache")
    else:
        _call("vramshim_release_all", freed)
    return int(freed[0])


def check_now() -> int:
    """Under `vramshim check`, examines every block. Returns how many were newly found damaged."""
    _call("vramshim_find", None, None)
    damaged = int(_function("vramshim_check_now")())
    if damaged < 0:
        raise Error("the check is off: start the program with `vramshim check -- PROGRAM`")
    return damaged


def _function(name: str) -> Any:
    if not hasattr(_process, "vramshim_find"):
        raise NotActiveError(
            "this process is not under vramshim: start it with `vramshim run -- PROGRAM`"
        )
    if not hasattr(_process, name):
        raise Error(f"the vramshim that runs this process is too old to have {name}")
    return getattr(_process, name)


def _call(name: str, *arguments: object) -> bool:
    """False if the library does not know what the arguments name."""
    status = _function(name)(*arguments)
    if status == _INACTIVE:
        raise NotActiveError(
            "vramshim is loaded but not active: VRAMSHIM_DISABLE is set, or this process was "
            "forked from one that had used the GPU"
        )
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"{name} ran out of memory")
    if status not in (_SUCCESS, _INVALID_VALUE):
        raise Error(f"{name} failed with the vendor's error {status}")
    return bool(status == _SUCCESS)


def _candidates(api: Optional[str]) -> Tuple[str, ...]:
    if api is None:
        return tuple(_APIS)
    if api.lower() not in _APIS:
        raise ValueError(f"api is {api!r}, but must be 'cuda' or 'hip'")
    return (api.lower(),)


def _ask(name: str, subject: object, answer: object, api: Optional[str], what: str) -> str:
    """Fills in `answer`, and returns the first API that knows `subject`."""
    for candidate in _candidates(api):
        if _call(name, _APIS[candidate], subject, answer):
            return candidate
    raise Error(f"this process has no {what}, or has not started using the GPU yet")


def _device(index: int) -> ctypes.c_int:
    if not 0 <= operator.index(index) < 2**31:
        raise ValueError(f"{index} is not the index of a device")
    return ctypes.c_int(index)


def _stats(name: str, subject: object, api: Optional[str], what: str) -> Stats:
    raw = _RawStats()
    _ask(name, subject, raw, api, what)
    used, idle, largest, unassigned, reserved, limit, free, total = raw[:8]
    return Stats(
        used,
        idle,
        largest,
        unassigned,
        reserved,
        None if limit == _NONE else limit,
        None if free == _NONE else free,
        total,
    )
