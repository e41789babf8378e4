"""Helpers that several test folders share."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from raycascade.banks import production
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import BankSpec
from raycascade.banks.writer import open_writer
from raycascade.cli.main import main
from raycascade.storage.files import locate, write_atomically
from raycascade.usercode import reference
from raycascade.usercode.source import read_code_anew
from raycascade.worlds.pusht.world import PushT

FIXTURES = Path(__file__).parent / "fixtures"
COMMAND = [sys.executable, "-m", "raycascade"]

TINY_STUDY = """
pairs = [1, 2]
latent_size = 8
banks = { training = 8, selection = 3, calibration = 12, router = 30, validation = 20 }
medium = { hidden = [16], epochs = 5 }
full = { hidden = [32, 32], epochs = 5 }
router = { hidden = [16], epochs = 3, batch_size = 64 }
timing = { warmups = 5, rounds = 2, repeats = 20, queries = 10 }

[audits.first]
banks = { only = 24 }
draws = 2000
random_policies = 100

[audits.second]
banks = { left = 9, right = 14 }
draws = 1000
random_policies = 50
gate = { upper_bound = ["image_control"], every_pair = ["medium"], every_group = ["random"] }
"""


def run_command(*arguments, **options):
    """Run the real command, which may start Ray, and require success."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done


def invoke(*arguments):
    """Run a command in this process. An exception that would print a traceback is raised."""
    return CliRunner().invoke(main, [str(part) for part in arguments], catch_exceptions=False)


def succeeds(*arguments):
    done = invoke(*arguments)
    assert done.exit_code == 0, done.output
    return done


def refusal(*arguments):
    result = invoke(*arguments)
    assert result.exit_code != 0, result.output
    return result.stderr


def as_new_process(monkeypatch):
    """Forget the code that this process has found, loaded or been told to trust."""
    monkeypatch.setattr(reference, "_sources", {})
    monkeypatch.setattr(reference, "_archives", {})
    monkeypatch.setattr(reference, "_trusted", set())
    read_code_anew()


def as_new_user(monkeypatch, home):
    as_new_process(monkeypatch)
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))


def read(path):
    return json.loads(path.read_text())


def upload(folder, uri):
    target = locate(uri)
    for path in folder.rglob("*"):
        if path.is_file():
            write_atomically(target / str(path.relative_to(folder)), path.read_bytes())


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def physics_spec(**changes):
    settings = {"states": 25, "first_seed": 7, "shard_size": 10, "encode": "none", "encoder": None}
    return BankSpec(**{"world": PushT(), **settings, **changes})


class FaultyWorld(PushT):
    """Its simulator does `fault` whenever it meets `seed`."""

    fault: str
    seed: int

    def simulator(self):
        simulator = super().simulator()
        checkpoint = simulator.checkpoint

        def faulty(seeds):
            if self.seed in seeds:
                {
                    "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
                    "hang": lambda: ctypes.PyDLL(None).sleep(1000),  # Holding the GIL, as C may.
                    "raise": lambda: 1 / 0,
                }[self.fault]()
            return checkpoint(seeds)

        simulator.checkpoint = faulty
        return simulator


def make_shard(spec, index):
    return production.pack(production.simulate(spec.world.simulator(), spec, index))


def build_without_ray(folder, spec, order=list):
    with open_writer(folder, spec) as writer:
        for index in order(writer.pending):
            writer.add(make_shard(spec, index))
        writer.finish()
    return Bank(folder)


@contextmanager
def started(*arguments, **options):
    """The real command in the background, in a process group of its own."""
    process = psutil.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test run that was itself started in the background would pass on an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            process.kill()
        process.wait()


@contextmanager
def browsing(path):
    """A page in a narrow browser. It must ask for no other file, and log nothing."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")

    from playwright.sync_api import sync_playwright  # A GPU host may lack it.

    requests, messages = [], []
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(f"file://{path}")
        yield page
    assert [url for url in requests if not url.startswith("data:")] == [f"file://{path}"]
    assert messages == []
