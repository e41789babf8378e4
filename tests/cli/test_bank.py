import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from PIL import Image

from raycascade.banks import production
from raycascade.banks.bank import Bank
from raycascade.banks.writer import open_writer
from raycascade.engine import cluster, local_shards, streaming
from raycascade.errors import RESUMABLE
from tests.support import (
    COMMAND,
    build_without_ray,
    flip_a_bit,
    invoke,
    physics_spec,
    read,
    refusal,
    run_command,
    started,
    succeeds,
)
from tools.testbed.processes import is_running, wait_until

BUILD = ("bank", "build", "--env", "pusht")
PHYSICS = (*BUILD, "--encode", "none")

# Loaded by every Python process of a command. It logs outward attempts, and stops them.
SOCKET_WATCH = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.environ["SOCKET_LOG"], "a") as log:
        print(host, file=log)
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise OSError("blocked by the test")

sys.addaudithook(watch)
"""


@pytest.fixture
def bank(tmp_path):
    return build_without_ray(tmp_path / "bank", physics_spec())


@pytest.mark.own_ray
def test_an_encoded_build_stays_on_loopback_and_out_of_the_home(weights, tmp_path):
    bank = build_without_ray(tmp_path / "bank", physics_spec(states=4))
    (tmp_path / "sitecustomize.py").write_text(SOCKET_WATCH)
    (tmp_path / "weights").write_bytes(weights.data)
    (home := tmp_path / "home").mkdir()
    (scratch := tmp_path / ("long" * 20)).mkdir()
    settings = {
        "PYTHONPATH": tmp_path,
        "SOCKET_LOG": tmp_path / "log",
        "HOME": home,
        "TMPDIR": scratch,
    }
    options = ["--first-seed", 7, "--workers", 3, "--weights", tmp_path / "weights"]
    out = tmp_path / "encoded"
    done = run_command(*BUILD, "--states", 4, "--out", out, *options, env=os.environ | settings)
    assert {"127.0.0.1"} <= set((tmp_path / "log").read_text().split())
    assert set((tmp_path / "log").read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
    assert list(home.iterdir()) == []
    assert all(line.startswith("Bank: ") for line in done.stderr.splitlines())

    shown = json.loads(invoke("bank", "show", out, "--json").stdout)
    assert (shown["states"], shown["outcome_digest"]) == (4, bank.manifest.outcome_digest)
    assert shown["encoder"]["weights_sha256"] == weights.sha256
    assert shown["software"]["pymunk"].startswith("6.11")
    assert Bank(out).read()["features"].shape == (4, 16, 384)


@pytest.mark.own_ray
def test_a_build_resumes_after_ctrl_c_and_after_a_kill(tmp_path):
    out = tmp_path / "bank"
    command = (*PHYSICS, "--states", 12_000, "--shard-size", 200, "--workers", 1, "--out", out)

    def shards():
        return {path: path.stat().st_mtime_ns for path in out.glob("shards/*.parquet")}

    with started(*command) as process:
        wait_until(lambda: len(shards()) >= 3)
        assert "Another raycascade command" in refusal(*command)
        family = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (130, "")
    wait_until(lambda: not any(map(is_running, family)), seconds=20)
    assert stderr.split("\n")[-2] == f"Interrupted. {RESUMABLE}"
    assert "Traceback" not in stderr
    first_seed, early = read(out / "manifest.json")["first_seed"], sorted(shards().items())[:2]
    shown = json.loads(invoke("bank", "show", out, "--json").stdout)
    assert (shown["complete"], shown["outcome_digest"]) == (False, None)
    assert 400 <= shown["states_done"] < 12_000

    count = len(shards())
    with started(*command) as process:
        wait_until(lambda: len(shards()) >= count + 3)
        family += process.children(recursive=True)
        # Two of Ray's agents would spend a minute trying to report the death before they exit.
        agents = [each for each in family if is_running(each) and "Agent" in each.cmdline()[0]]
        for each in (process, *agents):
            each.kill()
    wait_until(lambda: not any(map(is_running, family)))
    assert not read(out / "manifest.json")["complete"]

    succeeds(*PHYSICS, "--states", 12_000, "--out", out)
    spec = physics_spec(states=12_000, first_seed=first_seed, shard_size=5000)
    assert Bank(out).content_digest == build_without_ray(tmp_path / "calm", spec).content_digest
    assert Bank(out).problems() == []
    assert sorted(shards().items())[:2] == early
    assert first_seed > 2**32


def test_a_small_bank_needs_no_ray(bank, tmp_path, without_ray):
    invoke(*PHYSICS, "--states", 25, "--first-seed", 7, "--shard-size", 4, "--out", tmp_path / "b")
    assert Bank(tmp_path / "b").content_digest == bank.content_digest


@pytest.mark.shared_ray
@pytest.mark.parametrize("world", ["pusht", "tests.examples:Puck"])
def test_one_shard_of_frames_or_of_a_user_s_world_is_made_as_on_ray(world, tmp_path, monkeypatch):
    build = ["bank", "build", "--env", world, "--states", 3, "--first-seed", 7, "--gpus", 0]
    succeeds(*build, "--workers", 1, "--out", tmp_path / "ray")
    monkeypatch.setattr(streaming, "_produce", lambda *_: pytest.fail("Ray was needed."))
    succeeds(*build, "--out", tmp_path / "here")
    assert read(tmp_path / "here/manifest.json") == read(tmp_path / "ray/manifest.json")


@pytest.mark.shared_ray
def test_ray_takes_over_a_bank_that_proves_slow(bank, tmp_path, monkeypatch):
    made_here = []
    draft = local_shards._draft
    monkeypatch.setattr(local_shards, "_draft", lambda job: made_here.append(job[1]) or draft(job))
    monkeypatch.setattr(cluster, "START_S", 0)
    out = tmp_path / "b"
    succeeds(*PHYSICS, "--states", 25, "--first-seed", 7, "--shard-size", 10, "--out", out)
    assert made_here == [0]
    assert Bank(out).content_digest == bank.content_digest


def test_a_finished_bank_is_left_alone(bank):
    before = {path: path.stat().st_mtime_ns for path in bank.folder.rglob("*")}
    assert (
        "already holds 25 states" in invoke(*PHYSICS, "--states", 25, "--out", bank.folder).stdout
    )
    assert {path: path.stat().st_mtime_ns for path in bank.folder.rglob("*")} == before


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        (["--states", 26], "its states is 25, not 26."),
        (["--first-seed", 0], "its first_seed is 7, not 0."),
        (["--shard-size", 5], "its shard_size is 10, not 5."),
        (["--encode", "current"], "its encode is none, not current."),
    ],
)
def test_other_settings_on_the_same_folder_are_named(bank, options, difference):
    assert difference in refusal(*PHYSICS, "--states", 25, "--out", bank.folder, *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--states", 0], "--states"),
        (["--states", 10**12], "less than or equal to 100000000"),
        (["--first-seed", 2**63], "first_seed"),
        (["--env", "pushy"], "Unknown world 'pushy'. Known: pusht"),
        (["--workers", 10**5], "at most"),
        (["--encode", "all", "--shard-size", 999], "a shard may hold 1,024 frames"),
        (["--encode", "all", "--weights", "absent"], "/absent does not exist"),
        (["--address", "http://127.0.0.1:8265"], "HOST:PORT"),
        (["--seal", __file__], "drop --states and --first-seed"),
    ],
)
def test_bad_options_get_one_message(tmp_path, options, message):
    assert message in refusal(*PHYSICS, "--states", 5, "--out", tmp_path / "new", *options)
    assert not (tmp_path / "new" / "manifest.json").exists()


def test_a_dead_address_is_refused_at_once(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unused.getsockname())
        message = refusal(*PHYSICS, "--states", 5, "--out", tmp_path, "--address", address)
    assert f"Could not join the Ray cluster at {address}" in message


def test_weights_that_cannot_be_downloaded(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "cache")}
    command = [*COMMAND, *BUILD, "--states", "5", "--out", tmp_path / "bank"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert line.startswith("Error: Could not get the encoder's weights")
    assert line.endswith("--weights FILE.")


def test_a_folder_with_other_files_is_not_touched(tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert "holds other files" in refusal(*PHYSICS, "--states", 5, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_verify(bank):
    assert "25 states replayed" in invoke("bank", "verify", bank.folder, "--replay", "all").stdout
    assert " 4 states replayed" in invoke("bank", "verify", bank.folder, "--replay", 4).stdout
    assert "positive number or 'all'" in refusal("bank", "verify", bank.folder, "--replay", 0)
    flip_a_bit(bank.folder / "shards" / "000001.parquet")
    assert "changed shard" in refusal("bank", "verify", bank.folder)


def test_replay_finds_a_wrong_outcome_behind_valid_hashes(tmp_path):
    spec = physics_spec(shard_size=25)
    draft = production.simulate(spec.world.simulator(), spec, 0)
    draft.rows["outcomes"][11, 3, 4] += 1e-12
    with open_writer(tmp_path, spec) as writer:
        writer.add(production.pack(draft))
        writer.finish()
    assert invoke("bank", "verify", tmp_path).exit_code == 0
    assert "seed 18: outcomes[3, 4]" in refusal("bank", "verify", tmp_path, "--replay", "all")


def test_the_preview_shows_each_start_and_outcome(bank, tmp_path):
    invoke("bank", "show", bank.folder, "--preview", tmp_path / "sheet.png")
    sheet = Image.open(tmp_path / "sheet.png")
    assert sheet.size == (6 * 192, 8 * 210)
    assert sheet.getpixel((192 + 96, 18 + 94)) == (
        78,
        126,
        255,
    )  # The pusher, at the crop's centre.


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "raycascade", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "click" in imported
    assert not imported & {"numpy", "ray", "torch", "pydantic", "polars"}
