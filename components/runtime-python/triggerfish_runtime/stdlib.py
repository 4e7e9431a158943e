"""Puts the standard library into the snapshot. Its files exist only at build time."""

import importlib
import marshal
import os
import sys
import zlib
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType

from .importer import Archive, ArchiveImporter

ROOT = "stdlib/"

# These need a screen, a package installer or a C library that WASI lacks.
LEFT_OUT = {"ctypes", "curses", "ensurepip", "idlelib", "pydoc_data", "test", "tkinter", "turtle.py", "turtledemo", "venv", "_pyrepl"}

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

    folder = Path(os.__file__).parent
    archive: Archive = {}
    for file in folder.rglob("*.py"):
        relative = file.relative_to(folder)
        if relative.parts[0] not in LEFT_OUT:
            code = compile(file.read_bytes(), f"{ROOT}{relative}", "exec", dont_inherit=True)
            archive[f"{ROOT}{relative}"] = (zlib.compress(marshal.dumps(code)), b"")

    sys.meta_path[sys.meta_path.index(PathFinder)] = LibraryImporter(archive, [ROOT])
    sys.path.clear()
    os.environ.clear()
