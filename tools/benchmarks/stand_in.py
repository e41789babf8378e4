"""`bank build` with an encoder that only sleeps, on a GPU that Ray is told of.

    python -m tools.benchmarks.stand_in SECONDS_PER_FRAME LOG [OPTIONS OF bank build]

All else is the real path, up to the filling of each batch. The log has the start and the end of
every batch's time on the device.
"""

import sys
import time
from functools import partial
from threading import Lock

from raycascade.encoders.spec import TOKEN_SHAPE
from raycascade.engine.actors import EncoderActor


class SleepingDevice:
    """Like a GPU, it queues batches at once and works on one at a time."""

    def __init__(self, frame_s: float, log: str) -> None:
        import torch

        from raycascade.devices.batches import GPU_BATCH

        self._batch_s, self._free_at, self._queueing = GPU_BATCH * frame_s, 0.0, Lock()
        self.software = {}
        self._features = torch.rand(GPU_BATCH, *TOKEN_SHAPE)
        self._log = open(log, "a", buffering=1)  # noqa: PTH123, SIM115

    def __call__(self, frames):
        from raycascade.devices.batches import GPU_BATCH, run_in_fixed_batches

        ends = []

        def forward(_):
            with self._queueing:
                start = max(time.time(), self._free_at)
                self._free_at = start + self._batch_s
                ends.append(self._free_at)
                print(start, self._free_at, file=self._log)
            return self._features

        features = run_in_fixed_batches(forward, "cpu", frames, size=GPU_BATCH)
        time.sleep(max(0, ends[-1] - time.time()))
        return features


class StandInActor(EncoderActor):
    frame_s, log = 0.0, ""

    def _make_encoder(self) -> SleepingDevice:
        self._weights.get()
        return SleepingDevice(self.frame_s, self.log)


def main() -> None:
    import ray

    from raycascade.cli.main import main as command
    from raycascade.engine import streaming
    from tools.benchmarks.stand_in import StandInActor  # Workers import it by this name.

    frame_s, log, *options = sys.argv[1:]
    settings = {"frame_s": float(frame_s), "log": log}
    streaming.EncoderActor = type("StandIn", (StandInActor,), settings)
    ray.init = partial(ray.init, num_gpus=1)
    command(["bank", "build", "--env", "pusht", "--gpus", "1", *options])


if __name__ == "__main__":
    main()
