/* Run-time choice between the copies of a kernel that setup.py builds.
 *
 * `path` is the number that path_index() in __init__.py returns: 0 portable, 1 AVX2, 2 AVX-512,
 * 3 AVX-512 with VNNI. A CPU runs the first CPU_PATHS of them.
 */
#ifndef DPMBIAS_DISPATCH_H
#define DPMBIAS_DISPATCH_H

#define DECLARE_KERNEL(result, name, arguments) \
    result name##_portable arguments;           \
    result name##_avx2 arguments;               \
    result name##_avx512 arguments;             \
    result name##_avx512vnni arguments

/* A universal2 build compiles both architectures with the same macros. */
#if defined(HAVE_PATH_AVX2) && defined(__x86_64__)
#define ON_PATH(path, name) \
    ((path) == 3 ? name##_avx512vnni : (path) == 2 ? name##_avx512 : (path) == 1 ? name##_avx2 : name##_portable)
#define CPU_HAS __builtin_cpu_supports
#define CPU_PATHS                                                                \
    (!(CPU_HAS("avx2") && CPU_HAS("fma"))                                    ? 1 \
     : !(CPU_HAS("avx512bw") && CPU_HAS("avx512dq") && CPU_HAS("avx512vl")) ? 2 \
     : !CPU_HAS("avx512vnni")                                                ? 3 : 4)
#else
#define ON_PATH(path, name) name##_portable
#define CPU_PATHS 1
#endif

#endif
