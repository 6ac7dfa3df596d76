"""Lets pip drive the Autotools build, which alone knows the sources and their flags.

NBL_BUILD_DIR names a configured build folder whose compiled library is to be reused.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

SOURCE = Path(__file__).resolve().parent
WORK = SOURCE / "build-python"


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


def make(*arguments: str) -> Path:
    folder = configured_folder()
    # Some installers unpack an sdist without its times, and make would then regenerate it.
    unpacked = (SOURCE / "PKG-INFO").exists()
    tools = ("ACLOCAL", "AUTOCONF", "AUTOHEADER", "AUTOMAKE") if unpacked else ()
    run(folder, "make", "-s", f"-j{os.cpu_count() or 1}", *(f"{t}=:" for t in tools), *arguments)
    return folder


class MakeExtension(build_ext):
    def build_extension(self, ext: Extension) -> None:
        folder = make("python-module", f"PYTHON={sys.executable}")
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "python/.libs/_narrowblas.so", target)


class MakeDist(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        shutil.move(make("distdir", "distdir=sdist") / "sdist", base_dir)
        super().make_release_tree(base_dir, [])


setup(
    version=re.findall(r"AC_INIT\(\[\w+\], \[(.+?)\]", (SOURCE / "configure.ac").read_text())[0],
    ext_modules=[Extension("narrowblas._narrowblas", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": MakeExtension, "sdist": MakeDist},
    options={"build": {"build_base": "build-python"}, "bdist_wheel": {"py_limited_api": "cp310"}},
)
