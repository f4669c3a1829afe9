cdef extern from "dispatch.h":
    bint CPU_HAS_AVX2


def has_avx2():
    return CPU_HAS_AVX2
