"""Exports with cryo at its best setting, or compares its files with chaintap's."""

import sys
from datetime import datetime
from typing import Any

DATASETS = ["blocks", "transactions", "logs"]
# Columns that the two name differently.
OURS = {"author": "miner", "value_string": "value"}


def export(url: str, out: str) -> None:
    import cryo

    cryo.freeze(
        DATASETS,
        rpc=url,
        blocks=["1:1001"],
        output_dir=out,
        chunk_size=100,
        max_concurrent_requests=16,
        inner_request_size=20,
        verbose=False,
    )


def plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return int(value.timestamp())
    return int(value) if isinstance(value, str) else value


def compare(theirs: str, ours: str) -> None:
    from pathlib import Path

    from pyarrow import parquet

    for dataset in DATASETS:
        left = parquet.read_table(sorted(Path(theirs).glob(f"*__{dataset}__*.parquet")))
        right = parquet.read_table(f"{ours}/{dataset}")
        shared = [name for name in left.column_names if OURS.get(name, name) in right.column_names]
        different = [
            name
            for name in shared
            if list(map(plain, left[name].to_pylist())) != list(map(plain, right[OURS.get(name, name)].to_pylist()))
        ]
        print(f"  {dataset}: {right.num_rows} rows, {len(shared)} shared columns, different: {different or 'none'}")


if __name__ == "__main__":
    {"export": export, "compare": compare}[sys.argv[1]](sys.argv[2], sys.argv[3])
