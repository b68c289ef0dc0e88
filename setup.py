"""Builds the native code that the `*.build.toml` files under cython/ describe.

Each file has `sources`, and either `module`, for an extension module, or `library`, for a plain
shared library in pyxphi/lib/. It may have `compile_args`, `link_args`, `libraries`, `openmp`, and
`installs`, which are files to put beside the library. Sources are patterns relative to the file.
Headers are included relative to cython/, and those of the log's tables are generated.

Cython's long C files are most of the work. So the modules share one copy of its run-time code, and
those whose file has `only_wraps = true` have their `.pyx` compiled without optimisation.
"""

import functools
import os
import platform
import sys
import tempfile
import tomllib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

NATIVE_ROOT = Path("cython")
GENERATED = Path("build/generated")
LIBRARY_PACKAGE = "pyxphi.lib"
OPENMP_FLAG = "-fopenmp"
COMMON_FLAGS = ["-O2", "-g1", "-fno-plt", "-Wno-missing-braces", "-D_GNU_SOURCE=1"]
CYTHON_RUNTIME = "pyxphi._cython_runtime"
# Functions are plain built-in ones, with the signatures that the stubs are checked against.
CYTHON_DIRECTIVES = {
    "auto_pickle": False,
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "optimize.unpack_method_calls": False,
}


def extension_from(description_path: Path) -> Extension:
    description = tomllib.loads(description_path.read_text())
    folder, libraries = description_path.parent, description.get("libraries", [])
    name = description.get("module") or f"{LIBRARY_PACKAGE}.lib{description['library']}"
    openmp = [OPENMP_FLAG] if description.get("openmp") else []
    link_args = []
    if "library" in description:
        link_args.append(f"-Wl,-soname,lib{description['library']}.so")
    if any(library.startswith("xphi") for library in libraries):
        up = os.path.relpath(Path(*LIBRARY_PACKAGE.split(".")), Path(*name.split(".")).parent)
        link_args.append(f"-Wl,-rpath,$ORIGIN/{up}")
    sources = [path for pattern in description["sources"] for path in sorted(folder.glob(pattern))]
    extension = Extension(
        name,
        sources=[os.path.normpath(path) for path in sources],
        depends=[str(path) for path in [description_path, *NATIVE_ROOT.rglob("*.h")]],
        include_dirs=[str(folder), str(NATIVE_ROOT), str(GENERATED)],
        libraries=libraries,
        extra_compile_args=[*COMMON_FLAGS, *description.get("compile_args", []), *openmp],
        extra_link_args=[*link_args, *description.get("link_args", []), *openmp],
    )
    extension.installs = [folder / file for file in description.get("installs", [])]
    extension.only_wraps = description.get("only_wraps", False)
    return extension


def cython_runtime() -> Extension:
    """Returns the module whose source Cython generates from what the other modules share."""
    extension = Extension(CYTHON_RUNTIME, sources=[], extra_compile_args=[*COMMON_FLAGS, "-Og"])
    extension.installs, extension.only_wraps = [], False
    return extension


def write_table_headers() -> list[Path]:
    """The package's own `__init__` is passed over, since it needs what is about to be built."""
    package = sys.modules["pyxphi"] = types.ModuleType("pyxphi")
    package.__path__ = [os.path.abspath("pyxphi")]
    from pyxphi.log.c_headers import write_headers

    return write_headers(GENERATED)


class BuildNative(build_ext):
    """Builds in parallel, and without OpenMP where the compiler lacks it."""

    def run(self) -> None:
        self.translate_cython(write_table_headers())
        super().run()
        # Inside a checkout, `python -m pyxphi.run` imports the checkout, not the installed copy.
        if not self.inplace:
            self.copy_extensions_to_source()
        for extension in self.extensions:
            for root in (self.build_lib, "."):
                for file in extension.installs:
                    self.copy_file(str(file), os.path.join(root, *LIBRARY_PACKAGE.split(".")))

    def get_ext_filename(self, fullname: str) -> str:
        """A plain library has no Python version in its name. setuptools also asks by last name."""
        if fullname.rpartition(".")[2].startswith("lib"):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def translate_cython(self, generated_headers: list[Path]) -> None:
        """Not at import, where it would hold up every query of the metadata, and the sdist."""
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            include_path=[str(NATIVE_ROOT)],
            language_level=3,
            compiler_directives=CYTHON_DIRECTIVES,
            shared_utility_qualified_name=CYTHON_RUNTIME,
        )
        self.wrappers = set()
        for extension, translation in zip(self.extensions, translated, strict=True):
            if extension.only_wraps:
                pairs = zip(extension.sources, translation.sources, strict=True)
                self.wrappers.update(made for source, made in pairs if source.endswith(".pyx"))
            extension.sources = translation.sources
            extension.depends = [*translation.depends, *map(str, generated_headers)]

    def build_extensions(self) -> None:
        self.parallel = self.parallel or min(len(os.sched_getaffinity(0)), 8)
        if not self.compiler_has_openmp():
            self.warn(f"the C compiler on {platform.node()} has no OpenMP: CoMD gets one thread")
            for extension in self.extensions:
                for flags in (extension.extra_compile_args, extension.extra_link_args):
                    flags[:] = [flag for flag in flags if flag != OPENMP_FLAG]
        self.compiler.compile = functools.partial(self.compile_each, self.compiler.compile)
        self.compiler.add_library_dir(os.path.join(self.build_lib, *LIBRARY_PACKAGE.split(".")))
        extensions = self.extensions
        unbuilt = {each.name: each for each in extensions}
        while unbuilt:
            # A library is built before what links with it.
            self.extensions = [
                each
                for each in unbuilt.values()
                if not any(f"{LIBRARY_PACKAGE}.lib{name}" in unbuilt for name in each.libraries)
            ]
            super().build_extensions()
            for each in self.extensions:
                del unbuilt[each.name]
        self.extensions = extensions

    def compile_each(
        self, compile_files: Callable[..., list[str]], sources: list[str], **options: Any
    ) -> list[str]:
        """Compiles a module's files one by one, since setuptools has no flags for a single file."""
        flags, objects = options.pop("extra_postargs"), []
        for source in sources:
            own_flags = [*flags, "-O0"] if source in self.wrappers else flags
            objects += compile_files([source], extra_postargs=own_flags, **options)
        return objects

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
    ext_modules=[*map(extension_from, sorted(NATIVE_ROOT.rglob("*.build.toml"))), cython_runtime()],
)
