import base64
import json
import shutil

import polars as pl

from raycascade.runs.publishing import write_page
from raycascade.runs.summary import summarise
from raycascade.studies.cascade.kind import KIND
from raycascade.studies.cascade.report.verdict import findings, headline
from raycascade.studies.cascade.run import CascadeRun
from tests.support import browsing, invoke, read


def test_the_page_in_a_browser(run_copy, tmp_path):
    run, hostile = CascadeRun(run_copy), "<script>document.title='ran'</script>"
    summary = summarise(KIND, run)
    summary["audits"]["first"]["latency"]["hardware"] = hostile
    alone = shutil.copy(write_page(KIND, run, summary), tmp_path)
    with browsing(alone) as page:
        assert page.title() == "Cascade audit: run"
        assert hostile in page.inner_text("body")
        assert all(limit in page.inner_text("body") for limit in summary["limits"])
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 9
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        audit, section = summary["audits"]["first"], page.locator("#audit-first")
        assert headline(audit) in page.locator(".verdict").first.inner_text()
        cells = section.locator("tr", has_text="rescored_medium").first.locator("td")
        assert cells.nth(1).inner_text() == f"{audit['policies']['rescored_medium']['regret']:.5f}"
        example = section.locator(".example").first
        assert example.locator("svg").count() == 5
        assert (example.inner_text().count("← pick"), example.inner_text().count("← best")) == (
            2,
            1,
        )
        link = section.locator("a[download]").first.get_attribute("href")
    exported = next(run_copy.glob("tables/first-*/policies.csv"))
    assert base64.b64decode(link.split(",")[1]) == exported.read_bytes()


def test_the_command_writes_tables_whose_csv_keeps_every_digit(run_copy):
    shutil.rmtree(run_copy / "tables")
    assert invoke("report", run_copy).stdout.endswith("report.html\n")
    (folder,) = run_copy.glob("tables/first-*")
    assert {path.suffix for path in folder.glob("gate.*")} == {".csv", ".md", ".tex"}
    audit = read(run_copy / "report.json")["audits"]["first"]
    chosen = audit["recommended"]
    policies = audit["policies"] | {f"recommended: {chosen['policy']}": chosen}
    costs = dict(pl.read_csv(folder / "policies.csv").select("policy", "cost").iter_rows())
    assert costs == {name: policy["cost"] for name, policy in policies.items()}


def test_the_verdict_follows_the_numbers(finished):
    audit = json.loads((finished.folder / "report.json").read_text())["audits"]["first"]
    for row, passed in zip(audit["gate"]["criteria"], (True, False), strict=True):
        row["passed"] = passed
    assert headline(audit).startswith("The gate failed.")
    assert headline(audit).endswith("missed 1 of 2 criteria, against Fixed Full.")
    audit["gate"]["criteria"][1]["passed"] = True
    assert headline(audit).endswith("lower cost than Fixed Medium and Fixed Full.")
    audit["comparisons"]["medium"] |= {"low": -2, "high": -1}
    audit["comparisons"]["full"] |= {"low": -1, "high": 1}
    assert (
        "lower than Fixed Medium's and not clearly different from Fixed Full's"
        in findings(audit)[1]
    )


def test_a_loss_is_not_called_unclear(finished):
    audit = json.loads((finished.folder / "report.json").read_text())["audits"]["first"]
    audit["recommended"]["policy"] = "router"
    audit["comparisons"]["medium"] |= {"low": 1, "high": 2}
    audit["comparisons"]["full"] |= {"low": -1, "high": 1}
    assert findings(audit)[0].endswith(
        "it was clearly worse than Fixed Medium. In the audit it did not clearly beat Fixed Full."
    )
