"""The stored form of a bank: manifest, shards and digests."""
