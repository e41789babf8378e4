import argparse
import platform

from llvmlite.binding import get_host_cpu_name

from tools.benchmarks import (
    banks,
    coverage,
    features,
    feeding,
    gpu,
    inference,
    own,
    paddle,
    scale,
    small,
)
from tools.benchmarks.harness import CORES, build_rate

PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        banks.physics,
        banks.encoder,
        paddle.paddle,
        banks.bullet,
        own.candidates,
        own.gymnasium,
        own.evaluation,
        feeding.first_shard,
        feeding.feeding,
        small.small_eval,
        small.training_loop,
        small.first_job,
        gpu.gpu,
        banks.memory,
        banks.startup,
        scale.million,
        scale.cores,
        scale.driver,
        inference.bootstrap,
        inference.compare,
        coverage.coverage,
    )
} | features.FEATURES

if __name__ == "__main__":
    parser = argparse.ArgumentParser("tools/benchmark")
    parser.add_argument("parts", nargs="*", help=f"features, or {', '.join(PARTS)} (default: all)")
    chosen = parser.parse_args().parts or list(PARTS)
    if "features" in chosen:
        chosen[chosen.index("features") : chosen.index("features") + 1] = features.FEATURES
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    print(f"{CORES} cores, {get_host_cpu_name()}, Python {platform.python_version()}")
    build_rate(1)  # Compiles the kernels and fetches the weights, as an installation does once.
    for name in chosen:
        print(f"{name}: {PARTS[name].__doc__}", flush=True)
        PARTS[name]()
