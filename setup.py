"""Builds the native modules that the `*.build.toml` files under cython/ describe.

Each file has `module` and `sources`, and may have `compile_args`, `link_args`, `libraries` and
`openmp`. Sources are relative to the file; headers are included relative to cython/.
"""

import os
import platform
import sys
import tempfile
import tomllib
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

NATIVE_ROOT = Path("cython")
SHARED_HEADERS = [NATIVE_ROOT / "recorder" / name for name in ("probe.h", "table.h")]
OPENMP_FLAG = "-fopenmp"


def extension_from(description_path: Path) -> Extension:
    description = tomllib.loads(description_path.read_text())
    folder = description_path.parent
    openmp = [OPENMP_FLAG] if description.get("openmp") else []
    headers = [*folder.rglob("*.h"), *SHARED_HEADERS]
    return Extension(
        description["module"],
        sources=[os.path.normpath(folder / source) for source in description["sources"]],
        depends=[str(path) for path in [description_path, *headers]],
        include_dirs=[str(folder), str(NATIVE_ROOT)],
        libraries=description.get("libraries", []),
        extra_compile_args=["-O2", "-g1", *description.get("compile_args", []), *openmp],
        extra_link_args=[*description.get("link_args", []), *openmp],
    )


class BuildNative(build_ext):
    """Builds in parallel, and without OpenMP where the compiler lacks it."""

    def run(self) -> None:
        self.translate_cython()
        super().run()
        # Inside a checkout, `python -m pyxphi.run` imports the checkout, not the installed copy.
        if not self.inplace:
            self.copy_extensions_to_source()

    def translate_cython(self) -> None:
        """Not at import, where it would hold up every query of the metadata, and the sdist."""
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            include_path=[str(NATIVE_ROOT)],
            language_level=3,
        )
        for extension, translation in zip(self.extensions, translated, strict=True):
            extension.sources, extension.depends = translation.sources, translation.depends

    def build_extensions(self) -> None:
        self.parallel = self.parallel or min(len(os.sched_getaffinity(0)), 8)
        if not self.compiler_has_openmp():
            self.warn(f"the C compiler on {platform.node()} has no OpenMP: CoMD gets one thread")
            for extension in self.extensions:
                for flags in (extension.extra_compile_args, extension.extra_link_args):
                    flags[:] = [flag for flag in flags if flag != OPENMP_FLAG]
        super().build_extensions()

    def compiler_has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=[OPENMP_FLAG])
                self.compiler.link_executable(
                    objects, "probe", folder, extra_postargs=[OPENMP_FLAG]
                )
            except (CompileError, LinkError):
                return False
        return True


if sys.platform != "linux":
    sys.exit(f"pyxphi runs on Linux only, and this is {sys.platform}")

setup(
    cmdclass={"build_ext": BuildNative},
    ext_modules=[extension_from(path) for path in sorted(NATIVE_ROOT.rglob("*.build.toml"))],
)
