cdef extern from "dispatch.h":
    int CPU_PATHS


def path_count():
    return CPU_PATHS
