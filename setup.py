"""Lets pip drive the Autotools build, which alone knows the sources and their flags.

NBL_BUILD_DIR names a configured build folder whose compiled library is to be reused.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

SOURCE = Path(__file__).resolve().parent
WORK = SOURCE / "build-python"
# A free-threaded Python has no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def run(folder: Path, *command: str) -> None:
    if not shutil.which(command[0]):
        sys.exit(
            f"narrowblas needs {command[0]} to build. On Debian or Ubuntu:\n"
            "    apt-get install gcc make autoconf automake libtool pkg-config python3-dev"
        )
    subprocess.run(command, cwd=folder, check=True)


def configured_folder() -> Path:
    if folder := os.environ.get("NBL_BUILD_DIR"):
        return SOURCE / folder
    # Autoconf allows no second build beside one that was made in the source folder.
    if (SOURCE / "config.status").exists():
        return SOURCE
    if not (SOURCE / "configure").exists():
        run(SOURCE, "autoreconf", "--install")
    WORK.mkdir(exist_ok=True)
    flags = os.environ.get("CFLAGS", "")
    run(WORK, "sh", "../configure", "--quiet", "--disable-static", f"CFLAGS=-O2 {flags}")
    return WORK


def make(folder: Path, *arguments: str) -> None:
    # Some installers unpack an sdist without its times, and make would then regenerate it.
    unpacked = (SOURCE / "PKG-INFO").exists()
    tools = ("ACLOCAL", "AUTOCONF", "AUTOHEADER", "AUTOMAKE") if unpacked else ()
    run(folder, "make", "-s", f"-j{os.cpu_count() or 1}", *(f"{t}=:" for t in tools), *arguments)


class MakeExtension(build_ext):
    def run(self) -> None:
        self.folder = configured_folder()
        super().run()
        if sys.platform == "linux":
            make(self.folder, "python-extras")
            lib = Path(self.get_ext_fullpath(self.extensions[0].name)).with_name("lib")
            shutil.rmtree(lib, ignore_errors=True)  # a program may be running the old files
            shutil.copytree(self.folder / "python/extras", lib)

    def build_extension(self, ext: Extension) -> None:
        for stale in self.folder.glob("python/binding/*.lo"):  # perhaps for another Python
            stale.unlink()
        make(self.folder, "python-module", f"PYTHON={sys.executable}")
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        built = self.folder / "python/.libs/_narrowblas.so"
        if not built.exists():  # a cross build for Windows
            built, target = built.with_suffix(".dll"), target.with_name("_narrowblas.pyd")
        shutil.copy(built, target)


class MakeDist(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        folder = configured_folder()
        make(folder, "distdir", "distdir=sdist")
        shutil.move(folder / "sdist", base_dir)
        super().make_release_tree(base_dir, [])


# setuptools would put the files of an earlier build in the wheel, even those since removed.
for earlier in WORK.glob("lib.*/"):
    shutil.rmtree(earlier)

setup(
    version=re.findall(r"AC_INIT\(\[\w+\], \[(.+?)\]", (SOURCE / "configure.ac").read_text())[0],
    ext_modules=[Extension("narrowblas._narrowblas", sources=[], py_limited_api=STABLE_ABI)],
    cmdclass={"build_ext": MakeExtension, "sdist": MakeDist},
    options={
        "build": {"build_base": "build-python"},
        "bdist_wheel": {"py_limited_api": STABLE_ABI and "cp310"},
    },
)
