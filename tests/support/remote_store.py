"""The server behind the `remote-store` backend in tests/guests.

That backend has only the five basic calls, so a commit is many calls and can stop between any two.
"""

import json
from collections import defaultdict

from tests.support.config import toml
from tests.support.http_server import Handler


class Store:
    def __init__(self):
        self.records, self.versions = {}, defaultdict(list)
        # What `get` answers for these keys, whatever is stored.
        self.lies = {}
        self.is_down = False
        self.fail(0, False)

    def fail(self, number, is_applied, written=None):
        """Fails the call with that number from now, counting all or only writes under a prefix."""
        self.countdown, self.is_applied, self.written = number, is_applied, written
        self.struck = None

    def call(self, name, key, value=None):
        """The answer, and its status."""
        if self.is_down:
            return None, 503
        counts = self.written is None or (name == "set" and key.startswith(self.written))
        self.countdown -= counts
        if self.countdown or not counts:
            return self.apply(name, key, value), 200
        self.struck = name
        if self.is_applied:
            self.apply(name, key, value)
        return None, 503

    def apply(self, name, key, value):
        if name == "get":
            return self.lies.get(key, self.records.get(key))
        if name == "list":
            return self.keys(key)
        if name == "set":
            self.records[key] = value
            self.versions[key].append(value)
        else:
            self.records.pop(key, None)
        return None

    def keys(self, prefix):
        return [key for key in list(self.records) if key.startswith(prefix)]

    def audit_length(self):
        return max(int(key.removeprefix("audit:")) for key in self.keys("audit:"))


class StoreApi(Handler):
    def do_POST(self):
        self.answer(*self.server.state.call(self.path[1:], **json.loads(self.body())))


def install_remote_store(home, url):
    """As the storage component `remote`."""
    server = f'services.server = {{ url = {toml(url)}, methods = ["POST"] }}'
    home.install_guest("remote", "remote_store", "PUBLIC", f'kind = "storage"\n{server}')
