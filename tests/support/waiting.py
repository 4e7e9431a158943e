"""Waiting for a condition, and finding ports."""

import socket
import time
from contextlib import ExitStack

PATIENCE = 120


def eventually(look, describe=str, patience=PATIENCE, pause=time.sleep):
    """Gives the first true value of `look()`."""
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting: {describe()}"
        pause(0.05)
    return found


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [free.getsockname()[1] for free in sockets]


def free_port():
    return free_ports(1)[0]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
