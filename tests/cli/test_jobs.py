import pytest

from tests import examples as examples
from tests.support import (
    refusal,
)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("entrypoint: [", [], "not valid YAML, at line"),
        ("entrypoint: rm -r results", [], "expected 'python -m raycascade'"),
        ("entry_point: x", [], "did you mean 'entrypoint'"),
        ("entrypoint: python -m raycascade run x --out y", [], "leave out --out"),
        (
            "{JOB}\nruntime_env: {env_vars: {AWS_SECRET_ACCESS_KEY: hush}}",
            [],
            "looks like a secret",
        ),
        ("{JOB}\nruntime_env: {pip: ['git+https://hush@host/x']}", [], "holds a password"),
        ("{JOB}\nruntime_env:\n  env_vars:", [], "env_vars: expected a dict"),
        ("{JOB}", ["--out", "s3://key:hush@bucket/run"], "holds a password"),
        ("{JOB}", ["--out", "ftp://host/run"], "starts with s3://"),
        ("{JOB}", ["--address", "127.0.0.1:6379"], "URL of the cluster's dashboard"),
        ("{JOB}", ["--address", "http://user:hush@127.0.0.1:9"], "no credentials"),
        ("{JOB}", [], "Failed to connect to Ray at address: http://127.0.0.1:9"),
    ],
)
def test_bad_jobs(tmp_path, text, options, message, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    (spec := tmp_path / "job.yaml").write_text(
        text.replace("{JOB}", "entrypoint: python -m raycascade run pusht-dry")
    )
    said = refusal("submit", spec, "--address", "http://127.0.0.1:9", *options)
    assert message in said
    assert "hush" not in said
