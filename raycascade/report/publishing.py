"""Bringing a run's report.json, page and tables up to date."""

from typing import Any

from raycascade.records import json_bytes
from raycascade.report import occlusion_page, page
from raycascade.report.rendering import render, write_tables
from raycascade.report.summary import SUMMARY_NAME, summarise
from raycascade.report.tables import history_table
from raycascade.storage.files import Location, write_atomically
from raycascade.studies.history import read_record
from raycascade.studies.kinds import AnyRun

PAGE_NAME = "report.html"
_PAGES: dict[str, tuple[str, Any]] = {
    "cascade": ("page.html", page.section),
    "occlusion": ("occlusion.html", occlusion_page.section),
}


def publish(run: AnyRun) -> dict[str, Any]:
    run.record = read_record(run.folder)  # An audit bank may have been built elsewhere meanwhile.
    summary = summarise(run)
    write_atomically(run.folder / SUMMARY_NAME, json_bytes(summary))
    write_page(run, summary)
    return summary


def write_page(run: AnyRun, summary: dict[str, Any]) -> Location:
    """The page, which needs no other file, and its tables."""
    template, section = _PAGES[run.kind]
    sections = [
        {"name": name, "result": (audit := summary["audits"][name]), "time": event.time}
        | {"seal": run.seal(event.seal)}
        | section(run, event, audit)
        for name, event in run.current_audits().items()
    ]
    text = render(
        template,
        title=run.folder.resolve().name,
        sections=sections,
        limits=summary["limits"],
        history=history_table(summary["history"]),
    )
    for each in sections:
        # Under the seal's name, so that a table cannot be mistaken for another seal's.
        write_tables(run.folder / "tables" / each["seal"].label, each["tables"])
    write_atomically(path := run.folder / PAGE_NAME, text.encode())
    return path
