"""Ray's Jobs API: starting a raycascade command on a cluster, following it, reading its files."""

import json
import logging
import os
import re
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any
from unittest.mock import patch
from urllib.parse import urlsplit

from ray._private.ray_constants import WORKER_PROCESS_SETUP_HOOK_ENV_VAR
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from raycascade.engine import archive_job as archive_job
from raycascade.engine.failures import first_line
from raycascade.engine.shipping import code_to_ship, prefer_this_python
from raycascade.errors import RaycascadeError

POLL_S = 0.5
OUTAGE_S = 60.0
_CONNECT_AND_READ_S = (10, 300)


class _Client(JobSubmissionClient):
    def _do_request(self, *arguments: Any, **options: Any) -> Any:
        return super()._do_request(*arguments, **options, timeout=_CONNECT_AND_READ_S)

    def log_file(self, node: str, name: str) -> Iterator[bytes]:
        # Ray's own helper would end the transfer after 30 s.
        query = {"node_id": node, "filename": name, "lines": -1, "timeout": archive_job.KEPT_S}
        with self._do_request("GET", "/api/v0/logs/file", params=query, stream=True) as response:
            response.raise_for_status()
            yield from response.iter_content(2**20)


class Jobs:
    def __init__(self, address: str) -> None:
        if "@" in address or not address.startswith(("http://", "https://")):
            raise RaycascadeError(
                "--address takes the URL of the cluster's dashboard, with no credentials in it, "
                "such as http://127.0.0.1:8265."
            )
        self.address = address
        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        # Ray lets this variable, or else RAY_ADDRESS, overrule the address that it is given.
        with patch.dict(os.environ, RAY_API_SERVER_ADDRESS=address), self._plain_api_errors():
            urlsplit(address).port  # noqa: B018  It raises if the URL is malformed.
            self._client = _Client(address)

    def submit(self, name: str, words: Sequence[str], runtime_env: Mapping[str, Any]) -> str:
        """Start `python -m WORDS` on the head, with this code. Returns the job's id."""
        environment = dict(runtime_env)
        for key, ours in code_to_ship().items():
            environment[key] = [*ours, *runtime_env.get(key, ())]
        # As a field of its own, the hook would skip the worker that starts the command.
        hook = f"{prefer_this_python.__module__}.prefer_this_python"
        environment["env_vars"] = {
            **runtime_env.get("env_vars", {}),
            WORKER_PROCESS_SETUP_HOOK_ENV_VAR: hook,
        }
        with self._plain_api_errors():
            return self._client.submit_job(
                entrypoint=shlex.join(["python", "-m", *words]),
                submission_id=f"{name}-{secrets.token_hex(4)}",
                runtime_env=environment,
            )

    def details(self, job: str) -> JobDetails:
        if not re.fullmatch(r"\w[\w.-]*", job):
            raise RaycascadeError("A job's id has only letters, digits, '.', '-' and '_'.")
        with self._plain_api_errors():
            return self._client.get_job_info(job)

    def follow(self, job: str, show: Callable[[str], None]) -> JobDetails:
        """Show a job's output from its start until it ends."""
        for details, text in self._progress(job):
            show(text)
            if details.status.is_terminal():
                break
        return details

    def download(self, folder: str, archive: IO[bytes]) -> None:
        """Write a folder of the head as a zip. Of a cluster's ports, it needs only this one."""
        job = self.submit("fetch", [archive_job.__name__, folder], {})
        log = ""
        try:
            for details, text in self._progress(job):
                log += text
                if found := re.search(rf"^{archive_job.READY}(.*)\n", log, re.MULTILINE):
                    break
                if details.status.is_terminal():
                    cause = (log.strip() or details.message or "").splitlines()[-1]
                    raise RaycascadeError(f"Could not fetch the results: {cause}")
            assert found
            with self._plain_api_errors():
                archive.writelines(self._client.log_file(**json.loads(found[1])))
        finally:
            with suppress(OSError, RuntimeError):  # It gives up by itself in the end.
                self._client.stop_job(job)

    def _progress(self, job: str) -> Iterator[tuple[JobDetails, str]]:
        """The job's state and its new output, again and again."""
        self.details(job)
        shown = 0
        answered_at = time.monotonic()
        while True:
            try:
                # In this order, a job that has ended has no more to say.
                details = self.details(job)
                log = self._logs(job)
            except RaycascadeError:
                if time.monotonic() - answered_at > OUTAGE_S:
                    raise
            else:
                yield details, log[shown:]
                shown = max(shown, len(log))
                answered_at = time.monotonic()
            time.sleep(POLL_S)

    def _logs(self, job: str) -> str:
        with self._plain_api_errors():
            return self._client.get_job_logs(job)

    @contextmanager
    def _plain_api_errors(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise RaycascadeError(
                f"The cluster at {self.address} needs its token. Put that in RAY_AUTH_TOKEN, or "
                "in the file that RAY_AUTH_TOKEN_PATH names."
            ) from None
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise RaycascadeError(
                f"Ray's Jobs API at {self.address}: {first_line(error)}."
            ) from None
