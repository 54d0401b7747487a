"""The decorators for numba kernels, with a disk cache that cannot go stale."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_IMPORT = re.compile(rb"^from (vol_assets\.[\w.]+) import", re.MULTILINE)


@cache
def _source_digest(module_name: str) -> str:
    """Hash a module together with every module of this package that it imports from."""
    source = Path(str(sys.modules[module_name].__file__)).read_bytes()
    digest = hashlib.sha256(source)
    for name in _IMPORT.findall(source):
        digest.update(_source_digest(name.decode()).encode())
    return digest.hexdigest()[:16]


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # numba checks only the defining file for changes, so an upgrade of a kernel's callee would
    # keep the old machine code. It reads CACHE_DIR as it decorates: name the folder by content.
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("vol_assets")
    config: Any = numba.config
    previous = config.CACHE_DIR
    config.CACHE_DIR = str(Path(root) / _source_digest(function.__module__))
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    finally:
        config.CACHE_DIR = previous


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with strict IEEE arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """Compile with sums free to reorder, so that loops use SIMD instructions."""
    return _compile(function, fastmath=_FAST_MATH)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function that its callers absorb, so that their loops still vectorise."""
    return _compile(function, fastmath={"contract"}, forceinline=True)
