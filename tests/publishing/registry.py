"""Debian's `docker-registry` on loopback, and `skopeo` as another party's client for it."""

import hashlib
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import Server, run
from tests.support.waiting import free_port

USER, PASSWORD = "ann", "made-up-password"
HTPASSWD = "ann:$2b$04$zjtVnGNr7uN4jPnHCAiKPOHL7.EeBY/TTecZ8DiZnGORegH.rnbfm\n"


def sha256(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def skopeo(*arguments, typed=None):
    return run("skopeo", *arguments, input=typed)


class Registry:
    def __init__(self, folder, port):
        self.folder, self.port, self.host = folder, port, f"127.0.0.1:{port}"

    def blob_file(self, digest):
        name = digest.removeprefix("sha256:")
        return self.folder / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def log_in(self, home):
        """Writes the file that `docker login` would."""
        file = Path(home.env["DOCKER_CONFIG"], "config.json")
        options = ["--tls-verify=false", "--authfile", file, "--username", USER, "--password-stdin"]
        skopeo("login", *options, self.host, typed=PASSWORD)
        return file

    def download(self, reference):
        """The manifest's bytes, and those of each blob by its digest."""
        with tempfile.TemporaryDirectory() as folder:
            options = ["--src-tls-verify=false", "--src-no-creds"]
            skopeo("copy", *options, f"docker://{reference}", f"dir:{folder}")
            files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        blobs = {f"sha256:{name}": blob for name, blob in files.items() if len(name) == 64}
        return files["manifest.json"], blobs

    def upload(self, reference, layer, media_type="application/wasm"):
        """Pushes any bytes at all, under digests that are right for them."""
        config = {"architecture": "wasm", "os": "wasip2", "layerDigests": [sha256(layer)]}
        config = json.dumps(config).encode()
        with tempfile.TemporaryDirectory() as folder:

            def blob(content, kind):
                Path(folder, sha256(content).removeprefix("sha256:")).write_bytes(content)
                return {"mediaType": kind, "digest": sha256(content), "size": len(content)}

            manifest = {
                "schemaVersion": 2,
                "mediaType": "application/vnd.oci.image.manifest.v1+json",
                "config": blob(config, "application/vnd.wasm.config.v0+json"),
                "layers": [blob(layer, media_type)],
            }
            Path(folder, "manifest.json").write_text(json.dumps(manifest))
            options = ["--dest-tls-verify=false", "--dest-no-creds", "--preserve-digests"]
            skopeo("copy", *options, f"dir:{folder}", f"docker://{reference}")


@contextmanager
def running_registry(needs_login=False):
    with tempfile.TemporaryDirectory() as folder:
        registry = Registry(Path(folder), free_port())
        config, log, users = (Path(folder, name) for name in ("config.yml", "log", "htpasswd"))
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": folder}},
            "http": {"addr": registry.host},
        }
        if needs_login:
            users.write_text(HTPASSWD)
            settings["auth"] = {"htpasswd": {"realm": "test", "path": str(users)}}
        config.write_text(json.dumps(settings))
        with Server(["docker-registry", "serve", config], log, registry.port):
            yield registry
