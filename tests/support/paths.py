"""Where the build's outputs are, and temporary folders."""

import fcntl
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TRIGGERFISH_BINARY", ROOT / "target/debug/triggerfish")).absolute()


def guest(name):
    file = ROOT / f"target/guests/wasm32-wasip2/guest/{name}.wasm"
    assert file.exists(), f"{file} is missing: `cargo test --no-run` builds it"
    return file


def copy_example(name, folder):
    """Makes `folder` a built copy of one of guests/examples."""
    shutil.copytree(ROOT / "guests/examples" / name, folder)
    shutil.copy(guest(name.replace("-", "_")), folder)
    return folder


@contextmanager
def temporary_folder(parent=None):
    """Not pytest's `tmp_path`, which is too long for a socket and closed to a server's own user."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


def locked(path, mode=fcntl.LOCK_EX):
    """Waits for a lock between processes, and gives the open file that holds it."""
    file = path.open("w")
    fcntl.flock(file, mode)
    return file
