"""Puts the standard library into the snapshot. Its files exist only at build time."""

import importlib
import io
import json
import marshal
import os
import sys
import zlib
import zoneinfo
from importlib import resources
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType

from .importer import Archive, ArchiveImporter

ROOT = "stdlib/"

# These need a screen, a package installer or a C library that WASI lacks.
LEFT_OUT = {
    "ctypes",
    "curses",
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "test",
    "tkinter",
    "turtle.py",
    "turtledemo",
    "venv",
}

# Imported into the snapshot, where they are ready at once.
COMMON = """base64 calendar collections copy csv dataclasses datetime decimal encodings.ascii
    encodings.idna encodings.latin_1 encodings.utf_8_sig enum functools hashlib hmac html itertools
    json logging math pathlib re statistics string textwrap traceback typing urllib.parse uuid
    _strptime"""


class LibraryImporter(ArchiveImporter):
    def get_code(self, name: str) -> CodeType:
        code, _ = self.archive[self.locate(name) or ""]
        loaded: CodeType = marshal.loads(zlib.decompress(code or b""))
        return loaded


def install() -> None:
    for name in COMMON.split():
        importlib.import_module(name)

    folder = Path(json.__file__).parents[1]
    archive: Archive = {}
    for file in folder.rglob("*.py"):
        relative = file.relative_to(folder)
        if relative.parts[0] not in LEFT_OUT:
            code = compile(file.read_bytes(), f"{ROOT}{relative}", "exec", dont_inherit=True)
            archive[f"{ROOT}{relative}"] = (zlib.compress(marshal.dumps(code)), b"")

    install_time_zones()
    sys.meta_path[sys.meta_path.index(PathFinder)] = LibraryImporter(archive, [ROOT])
    sys.path.clear()
    os.environ.clear()


def install_time_zones() -> None:
    """`zoneinfo` reads the `tzdata` package's files through this one function."""
    package = resources.files("tzdata")
    names = package.joinpath("zones").read_text().split()
    zones = {name: package.joinpath("zoneinfo", name).read_bytes() for name in names}

    def load(name: str) -> io.BytesIO:
        if name not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"there is no time zone {name}")
        return io.BytesIO(zones[name])

    vars(importlib.import_module("zoneinfo._common"))["load_tzdata"] = load
    vars(zoneinfo)["available_timezones"] = lambda: set(names)
