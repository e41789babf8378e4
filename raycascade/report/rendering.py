"""Filling in a page, and writing its tables beside it."""

import base64
from collections.abc import Mapping

import jinja2

from raycascade.report.exports import EXPORTS
from raycascade.report.tables import Table
from raycascade.storage.files import Location, overlapped, write_atomically


def _data_url(content: str | bytes, media_type: str) -> str:
    data = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("raycascade", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    environment.globals["exports"] = EXPORTS
    return environment.get_template(template).render(**values)


def write_tables(folder: Location, tables: Mapping[str, Table]) -> None:
    files = (
        (folder / f"{name}.{suffix}", export(table).encode())
        for name, table in tables.items()
        for suffix, export in EXPORTS.items()
    )
    for _ in overlapped(lambda file: write_atomically(*file), files):
        pass
