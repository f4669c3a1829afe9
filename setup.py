"""Build the Cython extensions. Everything else is declared in pyproject.toml.

Each ``_NAME.pyx`` may call the C files ``NAME_*.c`` beside it.
Those are compiled once per vector path, so one wheel runs on any CPU of its architecture.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SHARED_HEADERS = Path("dpmbias/features/_simd")
KERNEL_FLAGS = ["-O3", "-std=gnu11", "-fno-math-errno", "-ffp-contract=fast", "-Wall"]


def vector_paths() -> dict[str, list[str]]:
    """The compiler flags of each vector path that the target architecture has."""
    target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    if "x86_64" not in target and "universal2" not in target:
        return {"portable": []}
    avx2 = ["-mavx2", "-mfma"]
    avx512 = [*avx2, "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=256"]
    vnni = [*avx512, "-mavx512vnni"]
    paths = {"portable": [], "avx2": avx2, "avx512": avx512, "avx512vnni": vnni}
    if "universal2" in target or "arm64" in target:  # One command compiles both halves on a Mac.
        for name, flags in paths.items():
            paths[name] = [part for flag in flags for part in ("-Xarch_x86_64", flag)]
    return paths


def kernel_sources(module: str) -> list[str]:
    *package, name = module.split(".")
    return sorted(map(str, Path(*package).glob(f"{name.lstrip('_')}_*.c")))


def cython_extension(source: Path) -> Extension:
    module = ".".join(source.with_suffix("").parts)
    headers = [*source.parent.glob("*.h"), *SHARED_HEADERS.glob("*.h")]
    return Extension(
        module,
        [str(source)],
        include_dirs=[str(source.parent), str(SHARED_HEADERS)],
        depends=kernel_sources(module) + sorted(map(str, headers)),
        extra_compile_args=["-O2", "-g0"],
    )


class BuildVectorPaths(build_ext):
    def build_extension(self, extension: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            raise SystemExit("dpmbias needs GCC or Clang for its vector code; on Windows use WSL")
        sources = kernel_sources(extension.name)
        extension.extra_objects = []
        for path, flags in vector_paths().items():
            extension.define_macros.append((f"HAVE_PATH_{path.upper()}", "1"))
            extension.extra_objects += self.compiler.compile(
                sources,
                output_dir=os.path.join(self.build_temp, path),
                include_dirs=extension.include_dirs,
                macros=[("VECTOR_PATH", path)],
                extra_postargs=KERNEL_FLAGS + flags,
            )
        super().build_extension(extension)


extensions = [cython_extension(source) for source in sorted(Path("dpmbias").rglob("_*.pyx"))]

setup(
    ext_modules=cythonize(extensions, build_dir="build", language_level=3),
    cmdclass={"build_ext": BuildVectorPaths},
)
