"""Bringing a run's report.json, page and tables up to date."""

from typing import Any

from raycascade.records import json_bytes
from raycascade.report.rendering import render, write_tables
from raycascade.report.tables import history_table
from raycascade.runs.history import Run, read_record
from raycascade.runs.kind import Kind
from raycascade.runs.summary import SUMMARY_NAME, summarise
from raycascade.storage.files import Location, write_atomically

PAGE_NAME = "report.html"


def publish(kind: Kind, run: Run[Any]) -> dict[str, Any]:
    run.record = read_record(run.folder)  # An audit bank may have been built elsewhere meanwhile.
    summary = summarise(kind, run)
    write_atomically(run.folder / SUMMARY_NAME, json_bytes(summary))
    write_page(kind, run, summary)
    return summary


def write_page(kind: Kind, run: Run[Any], summary: dict[str, Any]) -> Location:
    """The page, which needs no other file, and its tables."""
    sections = []
    for name, event in run.current_audits().items():
        audit = summary["audits"][name]
        heading = {"name": name, "result": audit, "time": event.time, "seal": run.seal(event.seal)}
        sections.append(heading | kind.section(run, event, audit))
    text = render(
        kind.page,
        title=run.folder.resolve().name,
        sections=sections,
        limits=summary["limits"],
        history=history_table(summary["history"]),
    )
    for each in sections:
        # Under the seal's name, so that a table cannot be mistaken for another seal's.
        write_tables(run.folder / "tables" / each["seal"].label, each["tables"])
    path = run.folder / PAGE_NAME
    write_atomically(path, text.encode())
    return path
