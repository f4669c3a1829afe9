from libc.stdlib cimport getenv

cdef extern from "dispatch.h":
    int CPU_PATHS


def path_count():
    return CPU_PATHS


def asked_path():
    """DPMBIAS_VECTOR_PATH, or "". Every kernel call asks, and `os.environ` is slow to miss."""
    cdef const char *value = getenv("DPMBIAS_VECTOR_PATH")
    return value.decode("utf-8", "replace").lower() if value else ""
