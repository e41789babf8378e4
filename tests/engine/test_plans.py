import pytest

from raycascade.engine import plans
from raycascade.engine.cluster import Node
from raycascade.engine.pool import Shape


def test_nodes_that_are_awaited_get_only_actors_that_wait_for_them():
    nodes = [Node("a", 2, 0), Node(None, 30, 0)]
    assert [shape.cpus for shape in plans.cpu_encoders(nodes)] == [2, *[1] * 30]
    assert plans.beside_cpu_encoders(nodes) == [Shape(node="a")]


def test_encoder_actors_fill_uneven_nodes():
    nodes = [Node("a", 6, 0), Node("b", 1, 0), Node("c", 17, 0)]
    assert [shape.cpus for shape in plans.cpu_encoders(nodes)] == [4, 2, 1, 4, 4, 4, 4, 1]
    assert [shape.node for shape in plans.beside_cpu_encoders(nodes)] == ["a", "b", "c", "c", "c"]
    assert [shape.cpus for shape in plans.enough_for(5, plans.cpu_encoders(nodes))] == [4, 2]


@pytest.mark.parametrize(
    ("share", "each", "room"), [(0.375, 2, True), (0.1, 10, False), (0.75, 1, True), (1, 1, False)]
)
def test_gpu_shares(share, each, room):
    assert len(plans.gpu_encoders([Node("a", 8, 2), Node("b", 8, 0)], share)) == 2 * each
    assert plans.fits_beside_encoders(0.25, share) is room
