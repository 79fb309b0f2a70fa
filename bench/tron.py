"""A made-up Tron node with true ids and roots, whose blocks have mainnet's mix of transactions and its pace."""

import json
import random
import time
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from server import Server, compact, varint

TRANSACTIONS = 300
SLOT_SECONDS = 3
FINALITY = 19
USDT = bytes.fromhex("41a614f803b6fd780986a42c78ec9c7f77e6ded13c")
TRANSFER = "ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
WATCHED = [b"\x41" + sha256(b"%d" % number).digest()[:20] for number in range(1000)]
WATCHED_SHARE = 0.02

Json = dict[str, Any]
# A field's number, its name and its value.
Fields = list[tuple[int, str, int | bytes]]


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value) if value else b""
    return varint(number << 3 | 2) + varint(len(value)) + value


def encoded(fields: Fields) -> bytes:
    return b"".join(field(number, value) for number, _, value in fields)


def printed(fields: Fields) -> Json:
    return {name: value if isinstance(value, int) else value.hex() for _, name, value in fields if value}


def contract() -> tuple[int, str, Fields, Json]:
    """Returns its type, its name, its fields and what it adds to its info."""
    owner, amount = b"\x41" + random.randbytes(20), random.randrange(1, 1 << 34)
    to = random.choice(WATCHED) if random.random() < WATCHED_SHARE else b"\x41" + random.randbytes(20)
    parties: Fields = [(1, "owner_address", owner)]
    match random.choices(["trx", "usdt", "stake"], [25, 46, 29])[0]:
        case "trx":
            return 1, "TransferContract", [*parties, (2, "to_address", to), (3, "amount", amount)], {}
        case "stake":
            lent: Fields = [(2, "resource", 1), (3, "balance", amount), (4, "receiver_address", to)]
            return 57, "DelegateResourceContract", parties + lent, {}
    data = bytes.fromhex("a9059cbb") + to.rjust(32, b"\0") + amount.to_bytes(32)
    topics = [TRANSFER, owner[1:].hex().zfill(64), to[1:].hex().zfill(64)]
    info = {
        "contractResult": ["0" * 64],
        "contract_address": USDT.hex(),
        "receipt": {"energy_usage": 64285, "energy_usage_total": 64285, "net_usage": 345, "result": "SUCCESS"},
        "log": [{"address": USDT[1:].hex(), "topics": topics, "data": f"{amount:064x}"}],
    }
    return 31, "TriggerSmartContract", [*parties, (2, "contract_address", USDT), (4, "data", data)], info


def transaction(number: int, millis: int) -> tuple[bytes, Json, Json]:
    """Returns its leaf, its JSON and its info."""
    kind, name, fields, info = contract()
    url = f"type.googleapis.com/protocol.{name}"
    before: Fields = [(1, "ref_block_bytes", b"12"), (4, "ref_block_hash", b"12345678"), (8, "expiration", millis)]
    packed = field(1, kind) + field(2, field(1, url.encode()) + field(2, encoded(fields)))
    raw, signature = encoded(before) + field(11, packed) + field(14, millis), random.randbytes(65)
    shown = {"contract": [{"parameter": {"value": printed(fields), "type_url": url}, "type": name}]}
    tx = {
        "ret": [{"contractRet": "SUCCESS"}],
        "signature": [signature.hex()],
        "txID": sha256(raw).hexdigest(),
        "raw_data": shown | printed(before) | {"timestamp": millis},
        "raw_data_hex": raw.hex(),
    }
    plain = {"id": tx["txID"], "blockNumber": number, "blockTimeStamp": millis, "receipt": {"net_usage": 268}}
    return sha256(field(1, raw) + field(2, signature) + field(5, field(3, 1))).digest(), tx, plain | info


def merkle_root(level: list[bytes]) -> bytes:
    while len(level) > 1:
        pairs = (level[start : start + 2] for start in range(0, len(level), 2))
        level = [pair[0] if len(pair) == 1 else sha256(b"".join(pair)).digest() for pair in pairs]
    return level[0]


@dataclass
class Block:
    id: bytes
    header: bytes
    whole: bytes
    infos: bytes


def mine(number: int, parent: bytes) -> Block:
    millis = 1_750_000_002_000 + 1000 * SLOT_SECONDS * number
    leaves, txs, infos = zip(*(transaction(number, millis) for _ in range(TRANSACTIONS)), strict=True)
    root = merkle_root(list(leaves))
    fields: Fields = [
        (1, "timestamp", millis),
        (2, "txTrieRoot", root),
        (3, "parentHash", parent),
        (7, "number", number),
    ]
    block_id = number.to_bytes(8) + sha256(encoded(fields)).digest()[8:]
    header = {"blockID": block_id.hex(), "block_header": {"raw_data": printed(fields)}}
    return Block(block_id, compact(header), compact(header | {"transactions": txs}), compact(infos))


class Node(Server):
    """Its head stands at `head`, and once it is started rises by a block in each slot, `later` times."""

    def __init__(self, head: int, later: int = 0) -> None:
        super().__init__()
        random.seed(1)
        self.chain = [mine(0, bytes(32))]
        for number in range(1, head + later + 1):
            self.chain.append(mine(number, self.chain[-1].id))
        self.first_head, self.calls = head, 0
        self.started_at: float | None = None

    def head(self) -> int:
        slots = int((time.monotonic() - self.started_at) / SLOT_SECONDS) if self.started_at else 0
        return min(self.first_head + slots, len(self.chain) - 1)

    def answer(self, path: str, body: Json) -> bytes | None:
        self.calls += 1
        match path:
            case "/wallet/getnowblock":
                return self.chain[self.head()].whole
            case "/wallet/getblock":
                number = int(body.get("id_or_num", self.head()))
                return self.chain[number].header if number <= self.head() else b"{}"
            case "/walletsolidity/getblock":
                return self.chain[self.head() - FINALITY].header
            case "/wallet/getblockbynum":
                return self.chain[body["num"]].whole
            case "/wallet/getblockbylimitnext":
                blocks = self.chain[body["startNum"] : body["endNum"]]
                return b'{"block":[%b]}' % b",".join(block.whole for block in blocks)
            case "/wallet/gettransactioninfobyblocknum":
                return self.chain[body["num"]].infos
        return None

    def reply(self, path: str, call: bytes) -> tuple[int, bytes]:
        answer = self.answer(path, json.loads(call))
        return (200, answer) if answer else (404, b"")
