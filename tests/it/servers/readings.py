"""What other programs make of logs and of files, for the tests to compare with. Each command prints JSON."""

import json
import sys


def plain(value, argument, kind):
    """A value of eth-abi's, as the manual says that it is written."""
    if kind.endswith("]"):
        return [plain(item, argument, kind[: kind.rindex("[")]) for item in value]
    if kind == "tuple":
        parts = zip(argument["components"], value, strict=True)
        return {part["name"]: plain(item, part, part["type"]) for part, item in parts}
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    if "int" in kind and int(kind.split("int")[1]) > 64:
        return str(value)
    return value.lower() if kind == "address" else value


def decode(abi_path, logs_path):
    """The arguments of each log in the order of their declaration, or null if eth-abi refuses it."""
    import eth_abi
    from eth_utils import collapse_if_tuple, event_abi_to_log_topic

    def read(arguments, data):
        values = eth_abi.decode([collapse_if_tuple(argument) for argument in arguments], bytes.fromhex(data[2:]))
        return [plain(value, argument, argument["type"]) for argument, value in zip(arguments, values, strict=True)]

    def of_topic(argument, topic):
        is_hashed = argument["type"] in ("string", "bytes", "tuple") or argument["type"].endswith("]")
        return topic if is_hashed else read([argument], topic)[0]

    def of_log(log):
        inputs, topics = events[log["topics"][0]]["inputs"], iter(log["topics"][1:])
        try:
            body = iter(read([argument for argument in inputs if not argument["indexed"]], log["data"]))
        except eth_abi.exceptions.DecodingError:
            return None
        return [of_topic(argument, next(topics)) if argument["indexed"] else next(body) for argument in inputs]

    with open(abi_path) as abi, open(logs_path) as logs:
        events = {f"0x{event_abi_to_log_topic(item).hex()}": item for item in json.load(abi) if item["type"] == "event"}
        return [of_log(log) for log in json.load(logs)]


def query(statement):
    """DuckDB's rows, with each value as text."""
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.sql(statement).project("COLUMNS(*)::VARCHAR").fetchall()


if __name__ == "__main__":
    print(json.dumps({"decode": decode, "query": query}[sys.argv[1]](*sys.argv[2:])))
