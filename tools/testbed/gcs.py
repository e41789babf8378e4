"""gcp-storage-emulator, a stand-in for Google Cloud Storage, on loopback."""

import socket
import subprocess
import sys
from pathlib import Path
from typing import Self

import psutil

from tools.testbed.processes import free_port, kill_family, wait_until
from tools.testbed.store import BUCKET


def anonymous_uri(port: int, key: str, bucket: str = BUCKET) -> str:
    """With it, Google's client looks for no credentials, and contacts only this port."""
    return f"gs://anonymous@{bucket}/{key}?scheme=http&endpoint_override=127.0.0.1:{port}"


class GcsServer:
    def __init__(self, folder: Path) -> None:
        self._folder, self.port = folder, free_port()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def uri(self, key: str, bucket: str = BUCKET) -> str:
        return anonymous_uri(self.port, key, bucket)

    def start(self) -> None:
        command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--quiet"]
        command += ["--host=127.0.0.1", f"--port={self.port}", f"--default-bucket={BUCKET}"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = psutil.Popen(command, cwd=self._folder, **quiet)
        wait_until(self._is_ready, 30)

    def kill(self) -> None:
        kill_family(self.process)
        self.process.wait()

    def _is_ready(self) -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0
