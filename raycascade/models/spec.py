"""How a user's model is named."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from raycascade.records import Record
from raycascade.specs import split_spec
from raycascade.usercode.reference import Reference

# These stay text in a spreadsheet, a chart and a table.
Label = Annotated[str, Field(pattern=r"^\w[\w .+@/-]{0,59}$")]


class ModelSpec(Record):
    label: Label
    method: Label | None = None
    """Shared by the checkpoints of one method."""
    reference: Reference

    @classmethod
    def of(cls, given: Any, settings: Mapping[str, Any] | None = None) -> "ModelSpec":
        """From `[LABEL=]SPEC`, or from a class, factory or model."""
        target, fields = model_fields(given) if isinstance(given, str) else (given, {})
        fields |= settings or {}
        names: dict[str, str] = {
            key: str(fields.pop(key)) for key in ("label", "method") if key in fields
        }
        reference = Reference.of(target, fields, is_model=True)
        named: dict[str, Any] = {
            "label": reference.name.strip("<>"),
            **names,
            "reference": reference,
        }
        return cls.parse(named, reference.target)


def model_fields(text: str) -> tuple[str, dict[str, Any]]:
    """What a model's SPEC names, and its settings. Labels are kept as they were typed."""
    target, fields = split_spec(text, verbatim=("label", "method"))
    if labelled := re.fullmatch(r"([^=:/\\]+)=(.+)", target):
        return labelled[2].strip(), fields | {"label": labelled[1].strip()}
    return target, fields
