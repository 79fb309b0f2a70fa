"""A made-up Antelope node with true ids and roots, one transfer a block, and a second of latency."""

import json
import struct
import time
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from server import Server

EPOCH = 946_684_800
ZERO = bytes(32)


def name(text: str) -> bytes:
    letters = (".12345abcdefghijklmnopqrstuvwxyz".index(letter) << (59 - 5 * i) for i, letter in enumerate(text))
    return struct.pack("<Q", sum(letters))


def digest(*parts: bytes) -> bytes:
    return sha256(b"".join(parts)).digest()


def mine(number: int, previous: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a block and its trace."""
    data = name("alice") + name("exchange") + struct.pack("<Q", number) + b"\4EOS\0\0\0\0\0"
    packed = bytes(14) + b"\1" + name("eosio.token") + name("transfer") + bytes([0, len(data)]) + data + b"\0"
    root = digest(struct.pack("<BIB", 0, 1, 1), digest(bytes([0, len(packed)]), packed, digest(b"\0\0")))
    header = struct.pack("<I", 2 * number) + name("eosio") + bytes(2) + previous + root + ZERO + bytes(6)
    block_id = (struct.pack(">I", number) + digest(header)[4:]).hex()
    trx = {"signatures": [], "compression": "none", "packed_context_free_data": "", "packed_trx": packed.hex()}
    block = {
        "id": block_id,
        "timestamp": datetime.fromtimestamp(EPOCH + number, UTC).isoformat()[:19],
        "producer": "eosio",
        "confirmed": 0,
        "previous": previous.hex(),
        "transaction_mroot": root.hex(),
        "action_mroot": ZERO.hex(),
        "schedule_version": 0,
        "transactions": [{"status": "executed", "cpu_usage_us": 1, "net_usage_words": 1, "trx": trx}],
    }
    action = {"receiver": "eosio.token", "account": "eosio.token", "action": "transfer", "authorization": []}
    traced = {"id": digest(packed).hex(), "status": "executed", "actions": [action | {"data": data.hex()}]}
    return block, {"id": block_id, "transactions": [traced]}


class Node(Server):
    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.chain = [mine(1, ZERO)]
        for number in range(2, blocks + 1):
            self.chain.append(mine(number, bytes.fromhex(self.chain[-1][0]["id"])))

    def answer(self, path: str, body: dict[str, Any]) -> dict[str, Any] | None:
        head = len(self.chain)
        match path:
            case "/v1/chain/get_info":
                reach = {"head_block_num": head, "last_irreversible_block_num": head}
                return reach | {"chain_id": ZERO.hex(), "head_block_id": self.chain[-1][0]["id"]}
            case "/v1/chain/get_block":
                return self.chain[int(body["block_num_or_id"]) - 1][0]
            case "/v1/trace_api/get_block":
                return self.chain[int(body["block_num"]) - 1][1]
        return None

    def reply(self, path: str, call: bytes) -> tuple[int, bytes]:
        answer = self.answer(path, json.loads(call))
        time.sleep(1)
        return 200 if answer else 404, json.dumps(answer or {"message": "Not Found"}).encode()
