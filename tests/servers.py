"""Servers that a test starts on a loopback port, and PostgreSQL as one of them."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

# PostgreSQL's. A gateway finds it as `env:PASSWORD`.
PASSWORD = f"pä55 'w:{secrets.token_hex(8)}"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [free.getsockname()[1] for free in sockets]


class Process:
    """A server that runs for the length of a `with`, and can be stopped and started within it."""

    stop_signal = signal.SIGKILL

    def __init__(self, log, command, **options):
        self.log, self.command, self.options = log, command, options

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        deadline = time.monotonic() + 90
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise AssertionError(self.log.read_text())
            time.sleep(0.1)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Postgres(Process):
    """Takes only SCRAM, and sorts text as people do, which is not by bytes."""

    stop_signal = signal.SIGQUIT

    def __init__(self, scratch, requires_tls=True):
        folder, [self.port] = scratch / "postgres", free_ports(1)
        folder.mkdir()
        self.authority = certificate(folder / "authority")
        served = certificate(folder / "server", signed_by=self.authority)
        (folder / "password").write_text(PASSWORD)
        kind = "hostssl" if requires_tls else "host"
        (folder / "hba").write_text(f"{kind} all all 127.0.0.1/32 scram-sha-256\n")
        programs, options = self.runnable_in(folder)
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        login = ["--username=gateway", "--pwfile=password"]
        run(programs / "initdb", "--no-sync", *locale, *login, "data", **options)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "hba_file": folder / "hba",
            "ssl": "on",
            "ssl_cert_file": served,
            "ssl_key_file": served.with_suffix(".key"),
            "default_transaction_isolation": "repeatable read",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        command = [programs / "postgres", "-D", "data", *flags]
        super().__init__(scratch / "postgres.log", command, **options)

    @staticmethod
    def runnable_in(folder):
        """PostgreSQL refuses to be root, and another user may not see where it is installed."""
        programs = Path(shutil.which("initdb")).resolve().parent
        if os.geteuid() != 0:
            return programs, {"cwd": folder}
        nobody = pwd.getpwnam("nobody")
        folder.parent.chmod(0o711)
        for path in [folder, *folder.iterdir()]:
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        if not all(parent.stat().st_mode & 0o001 for parent in programs.parents):
            programs = shutil.copytree(programs.parent, folder / "programs", symlinks=True) / "bin"
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        return programs, {"cwd": folder, **user}

    def is_ready(self):
        return "ready to accept connections" in self.log.read_text()

    def url(self, query="sslmode=verify-full&channel_binding=require"):
        return f"postgres://gateway@127.0.0.1:{self.port}/postgres?{query}"

    def storage(self, table, **changes):
        login = {"url": self.url(), "password": "env:PASSWORD", "ca_file": str(self.authority)}
        return {"component": "postgres", "table": table, **login, **changes}

    def sql(self, statement):
        env = os.environ | {"PGPASSWORD": PASSWORD}
        return run("psql", "-XAt", "-c", statement, self.url("sslmode=require"), env=env).strip()

    def contents(self):
        every_row = "query_to_xml(format('TABLE %I', relname), true, false, '')"
        return self.sql(f"SELECT relname, {every_row} FROM pg_stat_user_tables ORDER BY relname")


def certificate(stem, signed_by=None):
    pem, key = stem.with_suffix(".pem"), stem.with_suffix(".key")
    command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={stem.name}", "-days", "2"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", pem, "-keyout", key]
    if signed_by:
        command += ["-CA", signed_by, "-CAkey", signed_by.with_suffix(".key"), "-sha384"]
        command += [
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
    run(*command)
    return pem
