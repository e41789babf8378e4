"""Building the banks that a protocol is developed on."""

from itertools import chain

from raycascade.artifacts import SHORT
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import BankSpec, default_shard_size
from raycascade.encoders.spec import EncoderSpec, Weights
from raycascade.engine.building import build_banks
from raycascade.engine.cluster import Cluster
from raycascade.records import derive_seed, digest
from raycascade.storage.files import Location
from raycascade.studies.cascade.protocol import CascadeProtocol, DevelopmentBank


def development_spec(
    protocol: CascadeProtocol, bank: DevelopmentBank, encoder: EncoderSpec | None
) -> BankSpec:
    return BankSpec(
        world=bank.world,
        states=bank.states,
        first_seed=derive_seed("development", protocol.seed, bank.name),
        shard_size=default_shard_size(bank.world, bank.encode, bank.states),
        encode=bank.encode,
        encoder=None if bank.encode == "none" else encoder,
    )


def development_folder(home: Location, name: str, spec: BankSpec) -> Location:
    return home / "banks" / f"{name}-{digest(spec)[:SHORT]}"


def build_development_banks(
    cluster: Cluster,
    protocol: CascadeProtocol,
    home: Location,
    encoder: EncoderSpec | None,
    weights: Weights | None,
) -> dict[str, Bank]:
    specs, folders = {}, {}
    for bank in chain.from_iterable(protocol.development_banks.values()):
        spec = development_spec(protocol, bank, encoder)
        folder = development_folder(home, bank.name, spec)
        folders[bank.name] = folder
        specs[folder] = spec
    for bank_encoder in dict.fromkeys(spec.encoder for spec in specs.values()):
        alike = {folder: spec for folder, spec in specs.items() if spec.encoder == bank_encoder}
        build_banks(cluster, alike, weights, "Development banks")
    return {name: Bank(folder) for name, folder in folders.items()}
