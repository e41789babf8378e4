"""Commands and the Python interface choose the same cluster. Nothing here connects to one."""

import click
import pytest
from click.testing import CliRunner

from raycascade.api.sessions import cluster_for
from raycascade.cli.options import cluster_options


@pytest.mark.parametrize(
    ("variable", "given", "expected"),
    [
        ("127.0.0.1:1", None, "127.0.0.1:1"),
        ("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:2"),
        ("127.0.0.1:1", "local", None),
        ("local", None, None),
        ("", None, None),
    ],
)
@pytest.mark.usefixtures("without_ray")
def test_ray_address_is_the_default(monkeypatch, variable, given, expected):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    clusters = [cluster_for({"address": given} if given else {}, wants_gpus=False)]

    @click.command()
    @cluster_options()
    def command(request):
        clusters.append(cluster_for(request, wants_gpus=False))

    CliRunner().invoke(command, ["--address", given] if given else [], catch_exceptions=False)
    assert [cluster.request.address for cluster in clusters] == [expected] * 2
