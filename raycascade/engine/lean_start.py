"""Starting a private Ray without what only a dashboard, an autoscaler or a log reader needs.

Those processes take more CPU time to start than all the rest. Ray has no settings for them.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ray._private import node, ray_constants, services, utils
from ray._raylet import GcsClient  # type: ignore[attr-defined]

_WATCH_FOR_NODE_S = 10
# Of two equal flags the raylet takes the later. It must have an agent, and holds that one's stdin
# open for as long as it lives. A port of -1 says that there is none to wait for.
_WITHOUT_DASHBOARD_AGENT = [
    "--dashboard_agent_command=sh -c 'read line'",
    "--dashboard_agent_listen_port=-1",
    "--metrics_agent_port=-1",
    "--metrics_export_port=-1",
]


@contextmanager
def lean_start() -> Iterator[None]:
    start_process, get_node = services.start_ray_process, services.get_node

    def start_lean_process(command: list[str], kind: str, **options: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:
            command = [*command, *_WITHOUT_DASHBOARD_AGENT]
        return start_process(command, kind, **options)

    def get_node_once_listed(gcs_address: str, node_id: str) -> Any:
        """Ray's own wait looks only once a second."""
        gcs = GcsClient(gcs_address)
        deadline = time.monotonic() + _WATCH_FOR_NODE_S
        while not gcs.get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)
        return get_node(gcs_address, node_id)

    with (
        patch.object(node.Node, "start_monitor"),
        patch.object(node.Node, "start_log_monitor"),
        # This would import a web server, only to see whether the agent could.
        patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()),
        patch.object(services, "start_ray_process", start_lean_process),
        patch.object(services, "get_node", get_node_once_listed),
    ):
        yield
