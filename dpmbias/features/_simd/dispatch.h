/* Run-time choice between the copies of a kernel that setup.py builds.
 *
 * `path` is the number that path_index() in __init__.py returns: 0 portable, 1 AVX2.
 */
#ifndef DPMBIAS_DISPATCH_H
#define DPMBIAS_DISPATCH_H

#define DECLARE_KERNEL(result, name, arguments) \
    result name##_portable arguments;           \
    result name##_avx2 arguments

#ifdef HAVE_PATH_AVX2
#define ON_PATH(path, name) ((path) == 1 ? name##_avx2 : name##_portable)
#define CPU_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define ON_PATH(path, name) name##_portable
#define CPU_HAS_AVX2 0
#endif

#endif
