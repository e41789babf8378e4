"""Sentences about released results, which need no run."""

import pytest

from raycascade.runs.summary import print_audit
from raycascade.studies.cascade.report import verdict
from raycascade.studies.catalogue import kind_named
from raycascade.studies.occlusion.report import page as occlusion_page
from raycascade.studies.occlusion.report.tables import SetResults, memory_table
from tests.support import FIXTURES, read


def audit_of(fixture):
    return read(FIXTURES / fixture / "run/report.json")["audits"]["main"]


@pytest.mark.parametrize(
    ("fixture", "kind", "opening"),
    [
        ("format-1", "cascade", verdict.headline),
        ("format-1-occlusion", "occlusion", lambda audit: next(occlusion_page.findings(audit))),
    ],
)
def test_states_seen_before_are_not_called_fresh(fixture, kind, opening, capsys):
    audit = audit_of(fixture)
    assert "fresh" in opening(audit)
    audit["states_seen_under"] = ["ab" * 32]
    print_audit(kind_named(kind, "a test"), "main", audit)
    for text in opening(audit), capsys.readouterr().out:
        assert f"states seen before (in seal {'ab' * 8})" in text
        assert "fresh" not in text


def test_a_pooled_controller_is_judged_across_its_seeds():
    audit = audit_of("format-1-occlusion")
    fresh = audit["sets"]["fresh"]
    pool, *seeds = fresh["comparisons"].values()
    pool |= {"clears": True, "across_seeds": {"bound": -0.5, "clears": False, "loses": True}}
    for each in seeds:
        each |= {"clears": False, "loses": False}
    name = next(iter(fresh["comparisons"]))
    said = " ".join(occlusion_page.findings(audit))
    assert "No controller clears" in said
    assert f"clearly worse than that policy, paired: {name}." in said
    assert memory_table(SetResults(fresh, audit)).rows[0][4:6] == (-0.5, "no, worse")
