"""A made-up Solana node. Its blocks are like a busy one of mainnet, and hold deposits with true signatures."""

import json
import random
import time
import zlib
from base64 import b64encode
from collections import defaultdict
from hashlib import sha256
from typing import Any, NamedTuple

from nacl.signing import SigningKey

from server import Server, compact, varint

SLOT_SECONDS = 0.4
FINALITY = 32
VOTES, SWAPS, ARBITRAGES, DEPOSITS = 1035, 346, 409, 10
FEE = 5000
DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
TOKEN_PROGRAM = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"
GZIP = 16 + zlib.MAX_WBITS

Json = dict[str, Any]


def base58(data: bytes) -> str:
    number, text = int.from_bytes(data), ""
    while number:
        number, digit = divmod(number, 58)
        text = DIGITS[digit] + text
    return "1" * (len(data) - len(data.lstrip(b"\0"))) + text


def named(name: str) -> bytes:
    return sha256(name.encode()).digest()


WATCHED = [named(f"watched {number}") for number in range(1000)]
WATCHED_IN_BASE58 = [base58(key) for key in WATCHED]
# The accounts that swaps share. Those of each pool that come first are token accounts.
POOLS = [[named(f"pool {pool} {number}") for number in range(36)] for pool in range(50)]


class Shape(NamedTuple):
    """All of a transaction but its signature and its balances."""

    keys: list[bytes]
    data_bytes: int
    loaded: tuple[bytes, ...] = ()
    token_accounts: tuple[bytes, ...] = ()
    log_lines: int = 2
    inner_instructions: int = 0

    def message(self) -> bytes:
        accounts = bytes(range(len(self.keys) + len(self.loaded)))
        instruction = b"\1" + counted(accounts) + counted(random.randbytes(self.data_bytes))
        body = bytes([1, 0, 1, len(self.keys)]) + b"".join(self.keys) + random.randbytes(32) + b"\1" + instruction
        lookup = b"\1" + named("table") + counted(bytes(range(len(self.loaded)))) + b"\0"
        return b"\x80" + body + lookup if self.loaded else body


def counted(data: bytes) -> bytes:
    return varint(len(data)) + data


class Ledger:
    """Keeps the balances of one block continuous."""

    def __init__(self) -> None:
        self.lamports: dict[bytes, int] = defaultdict(lambda: random.randrange(10**7, 10 ** random.randint(8, 10)))
        self.tokens: dict[bytes, int] = defaultdict(lambda: random.randrange(10**9, 10**13))

    def token_balance(self, index: int, account: bytes) -> Json:
        amount = self.tokens[account]
        shown = {"amount": str(amount), "decimals": 6, "uiAmount": amount / 1e6, "uiAmountString": str(amount / 1e6)}
        mint, owner = base58(named("mint")), base58(sha256(account).digest())
        return {"accountIndex": index, "mint": mint, "owner": owner, "programId": TOKEN_PROGRAM, "uiTokenAmount": shown}

    def balances(self, side: str, shape: Shape) -> Json:
        keys = [*shape.keys, *shape.loaded]
        tokens = [self.token_balance(keys.index(account), account) for account in shape.token_accounts]
        return {f"{side}Balances": [self.lamports[key] for key in keys], f"{side}TokenBalances": tokens}

    def run(self, shape: Shape, paid: int = 0, fails: bool = False, signer: SigningKey | None = None) -> bytes:
        """Moves `paid` from its first key to its last own one, and as much between two token accounts. Returns its JSON."""
        before = self.balances("pre", shape)
        self.lamports[shape.keys[0]] -= FEE + paid
        self.lamports[shape.keys[-1]] += paid
        for account, sign in zip(shape.token_accounts, (1, -1), strict=False):
            self.tokens[account] += sign * paid
        error = {"InstructionError": [0, {"Custom": 6001}]} if fails else None
        call = {"accounts": list(range(9)), "data": base58(random.randbytes(48)), "programIdIndex": 1, "stackHeight": 2}
        meta = {
            "computeUnitsConsumed": 2100 * shape.log_lines,
            "err": error,
            "fee": FEE,
            "innerInstructions": [{"index": 0, "instructions": [call] * shape.inner_instructions}] if paid else [],
            "loadedAddresses": {"readonly": [], "writable": [base58(key) for key in shape.loaded]},
            "logMessages": [f"Program {TOKEN_PROGRAM} invoke [2] ok"] * shape.log_lines,
            "rewards": [],
            "status": {"Err": error} if fails else {"Ok": None},
        }
        message = shape.message()
        signature = signer.sign(message).signature if signer else random.randbytes(64)
        encoded = [b64encode(b"\1" + signature + message).decode(), "base64"]
        meta |= before | self.balances("post", shape)
        return compact({"meta": meta, "transaction": encoded, "version": 0 if shape.loaded else "legacy"})


def strangers(count: int) -> list[bytes]:
    return [random.randbytes(32) for _ in range(count)]


def swap() -> Shape:
    pool, own = random.choice(POOLS), strangers(4)
    return Shape([*own, *pool[-8:]], 330, tuple(pool[-10:-8]), tuple(own[2:]), 17, 5)


def arbitrage() -> Shape:
    """It fails, and lists most of a block's accounts."""
    pool = random.choice(POOLS)
    return Shape([*strangers(3), *pool[27:]], 330, tuple(pool[:27]), tuple(pool[:10]), 17)


def background() -> bytes:
    """The transactions that all blocks share. None of them makes an event, so their signatures are never checked."""
    ledger = Ledger()
    txs = [ledger.run(Shape([*strangers(2), named("vote program")], 148)) for _ in range(VOTES)]
    txs += [ledger.run(swap(), paid=random.randrange(1, 10**6)) for _ in range(SWAPS)]
    txs += [ledger.run(arbitrage(), fails=True) for _ in range(ARBITRAGES)]
    return b",".join(txs)


def deposits() -> bytes:
    ledger, signers = Ledger(), [SigningKey(seed) for seed in strangers(DEPOSITS)]
    shapes = [Shape([bytes(signer.verify_key), bytes(32), random.choice(WATCHED)], 12) for signer in signers]
    return b",".join(ledger.run(shape, 10**6, signer=signer) for shape, signer in zip(shapes, signers, strict=True))


def header(slot: int) -> Json:
    hashes = {"blockhash": base58(named(f"slot {slot}")), "previousBlockhash": base58(named(f"slot {slot - 1}"))}
    return hashes | {"parentSlot": max(slot - 1, 0), "blockHeight": slot, "blockTime": 1_790_000_000 + slot}


class Node(Server):
    """Its head stands at `head`, and once it is started rises with each slot. At `/gzip` it compresses its blocks."""

    def __init__(self, head: int) -> None:
        super().__init__()
        random.seed(1)
        self.opening = b'{"jsonrpc":"2.0","id":1,"result":{"transactions":[%b,' % background()
        self.zipper = zlib.compressobj(wbits=GZIP)
        self.zipped_opening = self.zipper.compress(self.opening)
        self.endings: dict[int, bytes] = {}
        self.first_head, self.calls, self.blocks_sent = head, 0, 0
        self.started_at: float | None = None

    def head(self) -> int:
        return self.first_head + (int((time.monotonic() - self.started_at) / SLOT_SECONDS) if self.started_at else 0)

    def block(self, slot: int, is_zipped: bool) -> bytes:
        self.blocks_sent += 1
        ending = self.endings.setdefault(slot, b"%b],%b}" % (deposits(), compact(header(slot) | {"rewards": []})[1:]))
        if not is_zipped:
            return self.opening + ending
        zipper = self.zipper.copy()
        return self.zipped_opening + zipper.compress(ending) + zipper.flush()

    def reply(self, path: str, call: bytes) -> tuple[int, bytes]:
        self.calls += 1
        answer: Json
        match json.loads(call):
            case {"method": "getGenesisHash"}:
                answer = {"result": base58(named("genesis"))}
            case {"method": "getSlot", "params": [{"commitment": commitment}]}:
                answer = {"result": self.head() - (FINALITY if commitment == "finalized" else 0)}
            case {"method": "getBlock", "params": [slot, {"transactionDetails": "none"}]}:
                answer = {"result": header(slot)}
            case {"method": "getBlock", "params": [slot, _]}:
                return 200, self.block(slot, path == "/gzip")
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        return 200, compact(answer)
