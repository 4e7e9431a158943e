"""Runs program.py as a main module, with the workspace's files at hand."""

import io
import runpy
import sys
from collections.abc import Coroutine
from typing import Any, cast

from triggerfish.plugin import PluginSdk


def finish[T](call: Coroutine[Any, Any, T]) -> T:
    """The SDK's calls never suspend, so a program need not be asynchronous to make them."""
    try:
        call.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    raise RuntimeError("the call did not finish")


def execute(sdk: PluginSdk) -> None:
    limit = sdk.arguments["file_bytes"]

    def read_file(name: str) -> str:
        text = finish(sdk.get_state(name))
        if text is None:
            raise LookupError(f"there is no file {name!r}; if it is higher, name it in `reads`")
        return str(text)

    def write_file(name: str, text: str) -> None:
        if not name or not isinstance(text, str):
            raise TypeError("write_file takes a name and a str")
        if len(text.encode()) > limit:
            raise ValueError(f"a file may have {limit} bytes at most")
        finish(sdk.set_state(name, text))

    def list_files() -> list[str]:
        return finish(sdk.list_state())

    # What was printed must be out of the buffer if the program is stopped.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    sys.argv = ["program.py"]
    helpers = {helper.__name__: helper for helper in (read_file, write_file, list_files)}
    try:
        runpy.run_module("program", helpers, "__main__", alter_sys=True)
    except SystemExit as ended:
        if ended.code:
            raise
