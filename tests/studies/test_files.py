"""Study, latency and job files as people save them."""

import re

import pytest

from raycascade import RaycascadeError
from raycascade.api.jobs import prepare_job
from raycascade.records import read_json
from raycascade.studies.files import load_study

ENTRY = "entrypoint: python -m raycascade run pusht-dry\n"
ALIASES = "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def job(path):
    (staging := path.parent / "staging").mkdir()
    return prepare_job(str(path), {}, staging)


READERS = {"toml": lambda path: load_study(str(path)), "json": read_json, "yaml": job}
BAD_FILES = [
    ("toml", "seed =\u00a01", r"'seed =\xa01'"),
    ("toml", "seeds = [1]", 'only for a study with kind = "occlusion"'),
    ("toml", "seed = " + "9" * 5000, "not valid TOML"),
    ("toml", "seed = " + "[" * 5000, "not valid TOML"),
    ("toml", "#" * 1_000_001, "over the limit of 1 MB"),
    ("toml", '"\\u001b[2J" = 1', r"unknown key '\x1b[2J'"),
    ("json", '{"full_ms": 1, "full_ms": 2}', "'full_ms' is given twice"),
    ("yaml", ENTRY * 2, "repeats a key, at line 2"),
    ("yaml", f"{ENTRY}runtime_env:\n  a0: &a0 x\n{ALIASES}", "limit of 10,000 values"),
    ("yaml", f"{ENTRY}runtime_env: &a {{b: *a}}", "limit of 10,000 values"),
    ("yaml", f"{ENTRY}runtime_env: {{2024-01-01: x}}", "expected plain text"),
    ("yaml", f"{ENTRY}runtime_env: {{a: 2024-13-01}}", "not valid YAML"),
    ("yaml", ENTRY.replace("run ", "run\u00a0"), r"invisible character '\xa0'"),
]


@pytest.mark.parametrize(("kind", "text", "message"), BAD_FILES, ids=lambda text: text[:20])
def test_the_cause_is_named(tmp_path, kind, text, message):
    (path := tmp_path / f"file.{kind}").write_text(text, encoding="utf-8")
    with pytest.raises(RaycascadeError, match=re.escape(message)):
        READERS[kind](path)


def test_an_entrypoint_may_span_lines_and_is_not_expanded(tmp_path):
    text = "entrypoint: |\n  python -m raycascade run \\\n    'my $(study); x.toml'\n"
    (path := tmp_path / "my $(job).yaml").write_text(text, newline="\r\n")
    prepared = job(path)
    assert (prepared.name, prepared.words) == (
        "my-job",
        ["raycascade", "run", "my $(study); x.toml"],
    )
