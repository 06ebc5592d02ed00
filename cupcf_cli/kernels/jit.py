"""The decorators for compiled loops: numba's `njit(cache=True)`, imported on first use and with a safer cache.

numba detects only edits to a kernel's own file, and loads cache files without validating them. So a digest of
everything else that the machine code depends on is part of the kernel's name, and each cache entry has a checksum.
"""

import dis
import functools
import hashlib
import os
import re
import threading
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np
lazy import numba
lazy from llvmlite import binding as llvm
lazy from numba.extending import register_jitable

from cupcf_cli.parallel.progress import log_warning

_COMPILER_SOURCES = [Path(__file__).with_stem(stem).read_bytes() for stem in ("jit", "simd", "simd_intrinsics")]
"""Every kernel depends on these. They are read on import, since the package could be upgraded during a run."""

_subroutines: set[Callable[..., Any]] = set()
_unregistered_subroutines: list[Callable[..., Any]] = []
_compilation_lock = threading.Lock()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call with each combination of argument types. It runs without the GIL.

    A kernel takes numbers, contiguous arrays and named tuples of those. It may call any `subroutine`.
    """
    dispatchers: dict[Hashable, Callable[..., Any]] = {}

    @functools.wraps(function)
    def call_compiled(*arguments: Any) -> Any:
        type_key = _get_type_key(arguments)
        if type_key not in dispatchers:
            with _compilation_lock:
                if type_key not in dispatchers:
                    dispatchers[type_key] = _compile_kernel(function, arguments)
        return dispatchers[type_key](*arguments)

    return cast(Function, call_compiled)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`. It is inlined into each of them, and stays plain Python for other callers."""
    _subroutines.add(function)
    _unregistered_subroutines.append(function)
    return function


def _get_type_key(argument: Any) -> Any:
    """Return the properties of `argument` that numba specializes on. This is much faster than `numba.typeof`."""
    if isinstance(argument, np.ndarray):
        if not argument.flags.c_contiguous:
            raise TypeError("a kernel takes only contiguous arrays")
        return argument.dtype.type, argument.ndim, argument.flags.writeable
    if isinstance(argument, tuple):
        return type(argument), *map(_get_type_key, argument)
    return type(argument)


def _compile_kernel(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Compile `function` for the types of `arguments`, or load it from the cache."""
    from cupcf_cli.kernels import simd_intrinsics  # noqa: F401  # Importing it registers the SIMD operations.

    if numba.config.DISABLE_JIT:
        return function
    # With NumPy's error model, division by zero gives infinity and raises nothing. Fast-math stays off,
    # so every processor computes the same bits.
    while _unregistered_subroutines:
        register_jitable(error_model="numpy", forceinline=True)(_unregistered_subroutines.pop())
    njit = functools.partial(numba.njit, nogil=True, error_model="numpy")
    signature = tuple(map(numba.typeof, arguments))

    # numba names its cache files after the function. With one name for each variant, processes that compile
    # different variants concurrently never write to the same file.
    kernel_prefix = f"{function.__module__}.{function.__name__}."
    version_prefix = kernel_prefix + _compute_digest(_COMPILER_SOURCES, _digest_function(function))
    variant_digest = _compute_digest(signature, _describe_value(_get_type_key(arguments)), _get_compiler_settings())
    variant = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    variant.__qualname__ = f"{version_prefix}.{variant_digest}"
    try:
        dispatcher = njit(cache=True)(variant)
        directory = Path(dispatcher.stats.cache_path)
        for stale_path in set(directory.glob(f"*{kernel_prefix}*")) - set(directory.glob(f"*{version_prefix}*")):
            stale_path.unlink(missing_ok=True)
        _compile_with_checksum(dispatcher, signature, directory, variant.__qualname__)
    except OSError, RuntimeError:  # numba raises RuntimeError if it finds no writable directory.
        dispatcher = njit(signature)(variant)
        _warn_of_unwritable_cache()
    return dispatcher


@functools.cache
def _warn_of_unwritable_cache() -> None:
    """Warn once per process. numba reads a cache only from a directory that it can also write to."""
    log_warning(
        "numba's cache is not writable, so every run compiles its loops again. "
        "Set NUMBA_CACHE_DIR to a writable directory."
    )


def _compile_with_checksum(dispatcher: Any, signature: tuple[Any, ...], directory: Path, name: str) -> None:
    """Compile, after deleting cache files that fail their checksum. Corrupt code could crash or give wrong results."""

    def list_cache_files() -> list[Path]:
        return sorted(directory.glob(f"*{name}*.nb[ic]"))

    def compute_checksum() -> bytes:
        return hashlib.sha256(b"".join(map(Path.read_bytes, list_cache_files()))).digest()

    checksum_path = directory / f"{name}.checksum"
    if not checksum_path.exists() or checksum_path.read_bytes() != compute_checksum():
        for path in list_cache_files():
            path.unlink(missing_ok=True)
    dispatcher.compile(signature)
    if dispatcher.stats.cache_misses:
        checksum_path.write_bytes(compute_checksum())


def _get_compiler_settings() -> list[Any]:
    """Return what affects the machine code besides the source: the processor, and flags such as NUMBA_BOUNDSCHECK."""
    environment = {
        name: os.environ[name] for name in sorted(os.environ) if re.match("NUMBA_(?!.*(CACHE|THREAD))", name)
    }
    flags = numba.config.OPT, numba.config.BOUNDSCHECK  # A config file or a program can set these too.
    return [numba.__version__, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), environment, flags]


@functools.cache
def _digest_function(function: Any) -> str:
    """Hash a function's bytecode and every constant and subroutine that it references, however they were imported."""
    code = function.__code__
    closure_values = [cell.cell_contents for cell in function.__closure__ or ()]
    dependencies = code, function.__defaults__, *closure_values, *_iterate_globals(code, function.__globals__)
    return _compute_digest(function.__module__, _describe_value(dependencies))


def _iterate_globals(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """Yield each global that `code` or a nested function loads, and each attribute that it reads from a module."""
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            value = namespace.get(instruction.argval)
            yield value
        elif instruction.opname == "LOAD_ATTR" and isinstance(value, ModuleType):
            value = getattr(value, instruction.argval, None)
            yield value
        elif isinstance(instruction.argval, CodeType):
            yield from _iterate_globals(instruction.argval, namespace)


def _describe_value(value: Any) -> object:
    """Describe what numba compiles in for `value`. The result's repr is the same in every process."""
    if isinstance(value, tuple):
        return list(map(_describe_value, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, _describe_value(value.co_consts)
    if callable(value) and value in _subroutines:
        return _digest_function(value)
    if hasattr(value, "__name__"):  # A module, a library function, or a class such as a named tuple.
        return getattr(value, "__module__", None), value.__name__, getattr(value, "_fields", None)
    return value


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]
