"""Changing stored files as someone would who knows how their hashes are made."""

import json
import os

from raycascade.records import digest, sha256
from tests.support import read


def resign(path, body):
    body = {key: value for key, value in body.items() if key != "digest"}
    path.write_text(json.dumps(body | {"digest": digest(body)}))


def edit(path, **changes):
    resign(path, read(path) | changes)


def replace_shard(bank, data):
    (bank / "shards/000000.parquet").write_bytes(data)
    shards = read(bank / "manifest.json")["shards"]
    shards[0]["sha256"] = sha256(data)
    edit(bank / "manifest.json", shards=shards)


def inflate(path, size=10**11):
    """The file is sparse, so it takes no room."""
    path.touch()
    os.truncate(path, size)
