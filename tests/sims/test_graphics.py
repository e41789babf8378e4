"""Several MuJoCo scenes in one process. A process has one backend, so each test starts its own."""

import json
import os
import subprocess
import sys

import pytest

ONE_CONTEXT = "import mujoco; mujoco.GLContext(8, 8).make_current()"


@pytest.mark.parametrize("backend", ["egl", "osmesa"])
@pytest.mark.slow
def test_each_scene_keeps_its_frames_and_so_does_the_user_s_own(backend):
    def python(*arguments):
        variables = os.environ | {"MUJOCO_GL": backend, "PYOPENGL_PLATFORM": backend}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    if python("-c", ONE_CONTEXT).returncode:
        pytest.skip(f"needs {backend}")
    done = python("-m", "tests.sims.two_scenes")
    assert done.returncode == 0, done.stderr
    hashes = {scene: set(each) for scene, each in json.loads(done.stdout).items()}
    assert {scene: len(each) for scene, each in hashes.items()} == dict.fromkeys(hashes, 1)
    assert len(set.union(*hashes.values()) - {"black"}) == 4
