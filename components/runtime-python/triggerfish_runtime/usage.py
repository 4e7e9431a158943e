"""Which of a plugin's files it uses, as far as its source shows."""

import ast
import posixpath
from collections.abc import Iterator

from .importer import PACKAGE, VENDOR, Archive, ArchiveImporter, roots_of


def used_files(entry: str, archive: Archive) -> list[str]:
    """What pip put in `vendor/` is taken whole, since packages find their parts in many ways."""
    importer = ArchiveImporter(archive, roots_of(entry))
    used = {path for path in archive if path.startswith(VENDOR)}
    waiting = [entry]
    while waiting:
        path = waiting.pop()
        if path in used or path not in archive:
            continue
        used.add(path)
        if path.endswith(".py"):
            for node in ast.walk(ast.parse(archive[path][1], path)):
                waiting += (importer.locate(name) or "" for name in imported(node, path))
                waiting += named(node, path)
    return sorted(used)


def imported(node: ast.AST, path: str) -> Iterator[str]:
    """Each module that `node` may import, with the packages above it."""
    match node:
        case ast.Import(names):
            modules = [alias.name.split(".") for alias in names]
        case ast.ImportFrom(module, names, level):
            package = [PACKAGE, *path.split("/")[:-level]] if level else []
            package += module.split(".") if module else []
            modules = [[*package, alias.name] for alias in names]
        case _:
            return
    for parts in modules:
        yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def named(node: ast.AST, path: str) -> list[str]:
    """The paths that a string could name, relative to the plugin's or the module's folder."""
    match node:
        case ast.Constant(str(text)):
            folders = ("", posixpath.dirname(path))
            return [posixpath.normpath(posixpath.join(folder, text)) for folder in folders]
    return []
