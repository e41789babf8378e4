"""A job that zips a folder of the head into Ray's logs, from where the dashboard serves it."""

import json
import secrets
import signal
import sys
import time
import zipfile
from pathlib import Path

import ray

from raycascade.banks.manifest import MANIFEST_NAME
from raycascade.engine.session import ray_session
from raycascade.storage.files import locate

READY = "Ready to send: "
KEPT_S = 6 * 3600


def offer(folder: Path) -> None:
    """Keep the archive until the job is stopped."""
    if not any((folder / name).is_file() for name in ("run.json", MANIFEST_NAME)):
        sys.exit(f"the head has no run or bank in {folder}.")
    with ray_session("auto", None):
        context = ray.get_runtime_context()
        node = context.get_node_id()
        session = Path(context.get_temp_dir(), context.get_session_name())
    path = session / "logs" / f"raycascade-{secrets.token_hex(8)}.zip"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
            for file in sorted(folder.rglob("*")):
                archive.write(file, file.relative_to(folder))
        print(READY + json.dumps({"node": node, "name": path.name}), flush=True)
        time.sleep(KEPT_S)
    finally:
        path.unlink(missing_ok=True)


if __name__ == "__main__":
    offer(Path(str(locate(sys.argv[1]))))
