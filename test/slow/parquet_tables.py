"""Parquet files as pyarrow, pandas, Polars and DuckDB write them, for parquet_reading.py."""

import datetime
import decimal
import random
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq

Maker = Callable[[], Any]
WORDS = ["north", "south", "Zürich", "東京", "", " padded ", "a,b", "x" * 300]


def makers(rng: random.Random) -> dict[str, tuple[pa.DataType, Maker]]:
    def between(least: int, most: int) -> Maker:
        return lambda: rng.choice([least, most]) if rng.random() < 0.01 else rng.randint(least, most)

    def decimals(digits: int, scale: int) -> Maker:
        return lambda: decimal.Decimal(f"{rng.randint(-(10 ** rng.randint(1, digits)) + 1, 10**digits // 7)}e-{scale}")

    def lists(item: Maker, longest: int, nulls: float = 0) -> Maker:
        return lambda: [None if rng.random() < nulls else item() for _ in range(rng.randint(0, longest))]

    def vectors(item: Maker, length: int) -> Maker:
        return lambda: [item() for _ in range(length)]

    def real() -> float:
        return rng.gauss(0, 1e3)

    def word() -> str:
        return rng.choice(WORDS)

    def name() -> str:
        return f"user-{rng.randrange(10**9):09}"

    signed = {bits: between(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)}
    ticks = {"ms": 10**3, "us": 10**6, "ns": 10**9}
    return {
        "flag": (pa.bool_(), lambda: rng.random() < 0.3),
        **{f"i{bits}": (pa.type_for_alias(f"int{bits}"), make) for bits, make in signed.items()},
        **{f"u{bits}": (pa.type_for_alias(f"uint{bits}"), between(0, 2**bits - 1)) for bits in signed},
        "few": (pa.int64(), between(0, 3)),
        "same": (pa.int32(), lambda: 5),
        "f16": (pa.float16(), real),
        "f32": (pa.float32(), real),
        "f64": (pa.float64(), lambda: rng.choice([float("nan"), float("inf"), -0.0, real(), real(), real()])),
        "price": (pa.decimal128(9, 2), decimals(9, 2)),
        "count": (pa.decimal128(18, 0), decimals(18, 0)),
        "amount": (pa.decimal128(38, 18), decimals(38, 18)),
        "day": (pa.date32(), between(-30000, 60000)),
        **{f"at_{unit}": (pa.timestamp(unit), between(-(10**9) * n, 4 * 10**9 * n)) for unit, n in ticks.items()},
        "at_utc": (pa.timestamp("us", "UTC"), between(0, 2 * 10**15)),
        "clock_ms": (pa.time32("ms"), between(0, 86400 * 10**3 - 1)),
        "clock_us": (pa.time64("us"), between(0, 86400 * 10**6 - 1)),
        "word": (pa.string(), word),
        "name": (pa.large_string(), name),
        "blob": (pa.binary(), lambda: rng.randbytes(rng.randint(0, 9))),
        "digest": (pa.binary(5), lambda: rng.randbytes(5)),
        "nothing": (pa.null(), lambda: None),
        "history": (pa.list_(pa.int64()), lists(signed[64], 12)),
        "gaps": (pa.large_list(pa.float32()), lists(real, 5, nulls=0.2)),
        "tags": (pa.list_(pa.string()), lists(word, 4, nulls=0.1)),
        "flags": (pa.list_(pa.bool_()), lists(lambda: rng.random() < 0.5, 4)),
        "vector": (pa.list_(pa.float32(), 4), vectors(real, 4)),
        "points": (pa.list_(pa.list_(pa.int32())), lists(vectors(signed[32], 2), 3)),
        "grids": (pa.list_(pa.list_(pa.list_(pa.int16()))), lists(vectors(vectors(signed[16], 3), 2), 2)),
        "pair": (pa.struct({"a": pa.int32(), "b": pa.string()}), lambda: {"a": 1, "b": word()}),
        "counts": (pa.map_(pa.string(), pa.int32()), lambda: [("a", 1)]),
        "last": (pa.int32(), signed[32]),
    }


def make_table(rows: int, nulls: float) -> pa.Table:
    rng = random.Random(rows)
    columns = {}
    for name, (kind, make) in makers(rng).items():
        share = 0 if pa.types.is_fixed_size_list(kind) else nulls
        # The nulls come scattered, and in one long run.
        absent = (rng.random() < share or (share > 0 and rows // 3 < row < rows // 2) for row in range(rows))
        columns[name] = pa.array([None if null else make() for null in absent], kind)
    return pa.table(columns)


def by_pyarrow(table: pa.Table, folder: Path) -> None:
    def named(*kinds: Callable[[pa.DataType], bool]) -> list[str]:
        return [field.name for field in table.schema if any(kind(field.type) for kind in kinds)]

    def encoded(encoding: str, names: list[str]) -> dict[str, Any]:
        return {"use_dictionary": False, "column_encoding": dict.fromkeys(names, encoding), "data_page_size": 2000}

    integers = [*named(pa.types.is_integer, pa.types.is_temporal), "history.list.element"]
    fixed = named(pa.types.is_fixed_size_binary, pa.types.is_decimal, pa.types.is_float16)
    texts = ["word", "name", "blob", "tags.list.element"]
    small = {"data_page_size": 300, "write_batch_size": 37}
    options: dict[str, dict[str, Any]] = {
        "default": {},
        **{codec: {"compression": codec} for codec in ["none", "gzip", "zstd", "lz4"]},
        "v1": {"version": "1.0", "coerce_timestamps": "us", "allow_truncated_timestamps": True},
        "pages-v2": {"data_page_version": "2.0", "write_page_checksum": True, **small},
        "pages-v2-plain": {"data_page_version": "2.0", "use_dictionary": False, "compression": "zstd"},
        "small-pages": {"write_page_checksum": True, "write_page_index": True, **small},
        "small-groups": {"row_group_size": 173},
        "fallback": {"dictionary_pagesize_limit": 500, **small},
        "delta": encoded("DELTA_BINARY_PACKED", integers),
        "delta-lengths": encoded("DELTA_LENGTH_BYTE_ARRAY", texts),
        "delta-prefixes": encoded("DELTA_BYTE_ARRAY", texts + fixed),
        "split": encoded("BYTE_STREAM_SPLIT", integers + fixed + ["f32", "f64", "gaps.list.element"]),
        "rle": encoded("RLE", ["flag", "flags.list.element"]),
        "spark": {"flavor": "spark", "use_deprecated_int96_timestamps": True},
        "old-lists": {"use_compliant_nested_type": False, "store_decimal_as_integer": True, "store_schema": False},
    }
    for name, chosen in options.items():
        pq.write_table(table, folder / f"pyarrow-{name}.parquet", **chosen)
    whole = make_table(700, 0).drop_columns("nothing")
    required = pa.schema(field.with_nullable(False) for field in whole.schema)
    pq.write_table(whole.cast(required), folder / "pyarrow-required.parquet")
    pq.write_table(table.slice(0, 1), folder / "pyarrow-one-row.parquet")
    rng = random.Random(1)
    rare = {
        "id": pa.array([uuid.UUID(int=rng.getrandbits(128)).bytes for _ in range(50)], pa.uuid()),
        "huge": pa.array([decimal.Decimal(f"{rng.getrandbits(200)}e-40") for _ in range(50)], pa.decimal256(76, 40)),
        "clock_ns": pa.array([rng.randrange(86400 * 10**6) * 1000 for _ in range(50)], pa.time64("ns")),
        "long": pa.array([list(range(row * 400)) for row in range(50)]),
    }
    pq.write_table(pa.table(rare), folder / "pyarrow-rare.parquet", **small)


def by_pandas(table: pa.Table, folder: Path) -> None:
    frame = table.select(["flag", "i32", "few", "f32", "f64", "day", "at_us", "word", "name", "history"]).to_pandas()
    frame["kind"] = frame["word"].astype("category")
    frame["nullable"] = frame["i32"].astype("Int64")
    frame["waited"] = pandas.to_timedelta(frame["few"], unit="s")
    frame.to_parquet(folder / "pandas-default.parquet")
    frame.sample(frac=0.5, random_state=1).to_parquet(folder / "pandas-index.parquet")


def by_polars(table: pa.Table, folder: Path) -> None:
    frame = polars.DataFrame(table.drop_columns("counts"))
    frame = frame.with_columns(kind=polars.col("word").cast(polars.Categorical))
    frame.write_parquet(folder / "polars-default.parquet")
    frame.write_parquet(folder / "polars-lz4.parquet", compression="lz4", row_group_size=500, data_page_size=500)
    frame.write_parquet(folder / "polars-gzip.parquet", compression="gzip")
    frame.lazy().sink_parquet(folder / "polars-sink.parquet", compression="snappy")


def by_duckdb(table: pa.Table, folder: Path) -> None:
    database = duckdb.connect()
    database.register("rows", table.drop_columns("f16"))
    query = """select *, md5(name)::uuid as id, (['a', 'b'])[1 + few % 2]::enum('a', 'b') as kind,
               to_days(few::int) as span from rows"""
    options = {
        "default": "",
        "v2": ", parquet_version v2, compression zstd",
        "lz4": ", compression lz4_raw, row_group_size 2048",
        "gzip": ", compression gzip, dictionary_size_limit 1",
    }
    for name, chosen in options.items():
        database.execute(f"copy ({query}) to '{folder}/duckdb-{name}.parquet' (format parquet{chosen})")


def partitioned(table: pa.Table, folder: Path) -> None:
    days = [datetime.date(2024, 1, 1 + row % 3) for row in range(len(table))]
    places = [["a/b", "São Paulo", None, "NA"][row % 4] for row in range(len(table))]
    table = table.select(["i32", "f32", "word", "history"])
    table = table.append_column("date", pa.array(days)).append_column("place", pa.array(places))
    pq.write_to_dataset(table, folder / "pyarrow-folder", ["date", "place"])
    polars.DataFrame(table).write_parquet(folder / "polars-folder", partition_by=["date", "place"])
    database = duckdb.connect()
    database.register("rows", table)
    database.execute(f"copy rows to '{folder}/duckdb-folder' (format parquet, partition_by (date, place))")


def write_all(folder: Path, rows: int) -> Iterator[Path]:
    table = make_table(rows, 0.15)
    for write in (by_pyarrow, by_pandas, by_polars, by_duckdb, partitioned):
        write(table, folder)
    yield from sorted(folder.iterdir())
