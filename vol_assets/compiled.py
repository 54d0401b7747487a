"""The decorators for numba kernels, with a disk cache that cannot go stale or stop a run."""

import gc
import hashlib
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import platformdirs
from filelock import FileLock
from numba.core import caching
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.types import Dispatcher, unliteral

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


class _Locator(caching._SourceFileBackedLocatorMixin, caching._CacheLocator):
    """Names a kernel's folder by its source and that of its callees.

    numba checks only the defining file for changes, so an upgrade of a callee would keep the old
    machine code.
    """

    def __init__(self, function: Callable[..., Any], source_path: str) -> None:
        self._py_file, self._lineno = source_path, function.__code__.co_firstlineno
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("vol_assets")
        self._folder = Path(root) / _source_digest(function.__module__)

    def get_cache_path(self) -> str:
        return str(self._folder)

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> Self:
        return cls(function, source_path)


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)  # type: ignore[assignment]


class _Cache(caching.FunctionCache):
    """The cache only saves time: a kernel that it can't give or keep is compiled."""

    _impl_class = _Storage

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # noqa: BLE001 (a damaged pickle can raise anything)
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # Two processes that save at once could give two signatures the same file.
        with suppress(Exception), FileLock(Path(self.cache_path) / ".lock"):
            super().save_overload(sig, data)


class _Kernel(CPUDispatcher):
    """numba's function object, less some of the time that it takes to compile."""

    for_kernels: Any = None  # the same function, with no entry point for Python

    @property
    def _numba_type_(self) -> Dispatcher:
        return Dispatcher(self.for_kernels or self)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """numba would compile a function again for each constant that a kernel passes to it."""
        return super().get_call_template([*map(unliteral, args)], kws)

    def compile(self, sig: Any) -> Any:
        """The compiler makes so many objects that collecting them takes an eighth of its time."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(sig)
        finally:
            if was_collecting:
                gc.enable()


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = _Kernel(function, targetoptions=options)
    compiled._cache = _Cache(function)
    if options.get("forceinline") or function.__name__.startswith("_"):  # seldom called from Python
        bare = options | {"no_cpython_wrapper": True}
        compiled.for_kernels = _Kernel(function, targetoptions=bare)
    return compiled


def start_numba() -> None:
    """Do now what the first call of any kernel would, so that forks share its time and memory."""
    cpu_target.target_context.refresh()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with strict IEEE arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """Compile with sums free to reorder, so that loops use SIMD instructions."""
    return _compile(function, fastmath=_FAST_MATH)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function that its callers absorb, so that their loops still vectorise."""
    return _compile(function, fastmath={"contract"}, forceinline=True)
