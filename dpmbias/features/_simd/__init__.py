"""Which instruction set the kernels run on. The headers here are shared by all kernels."""

from dpmbias._errors import InputError
from dpmbias.features._simd._cpu import asked_path, path_count

_PATHS = ("portable", "avx2", "avx512", "avx512vnni")[: path_count()]


def vector_paths() -> tuple[str, ...]:
    """The instruction sets that this CPU can run.

    Returns
    -------
    tuple of str
        Their names, slowest first. "portable" is SSE2 or NEON.
    """
    return _PATHS


def vector_path() -> str:
    """The instruction set that the kernels run on.

    Returns
    -------
    str
        The fastest, unless `DPMBIAS_VECTOR_PATH` names another.
    """
    path = asked_path() or _PATHS[-1]
    if path not in _PATHS:
        known = ", ".join(_PATHS)
        raise InputError(f"DPMBIAS_VECTOR_PATH is {path!r}, but this CPU runs only {known}")
    return path


def path_index() -> int:
    """The path in use, as dispatch.h numbers it."""
    return _PATHS.index(vector_path())
