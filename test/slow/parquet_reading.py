#!/usr/bin/env python3
"""Checks that dtf-run reads each column of Parquet files as pyarrow does, and that others read what it writes.

Without a folder, it has pyarrow, pandas, Polars and DuckDB write files in many ways. Every column is predicted as a
feature, every flat one is carried to a Parquet output, and any of another type must be refused by its name.
"""

import argparse
import csv
import datetime
import decimal
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy
import parquet_tables
import polars
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

MISSING, PAD, BUCKETS = -7, -9, 2**61 - 1
MICROS = {"s": 10**6, "ms": 10**3, "us": 1}
Json = dict[str, Any]


class Mismatch(Exception):
    pass


class Feature(NamedTuple):
    name: str
    dtype: str
    shape: list[int]
    options: Json
    expected: numpy.ndarray


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def item_type(kind: pa.DataType) -> pa.DataType:
    return item_type(kind.value_type) if is_list(kind) or pa.types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    return any(word in str(kind) for word in ("string", "binary", "uuid", "json"))


def plain_values(column: pa.Array) -> list[Any]:
    """Of a flat column: times in microseconds, durations in seconds, texts as bytes, and a NaN as a word."""
    kind = item_type(column.type)
    if pa.types.is_date(kind):
        return [None if day is None else day * 86400 * 10**6 for day in column.cast(pa.int32()).to_pylist()]
    if pa.types.is_temporal(kind):
        counts = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        micros = [None if n is None else n // 1000 if kind.unit == "ns" else n * MICROS[kind.unit] for n in counts]
        return [None if n is None else n / 10**6 for n in micros] if pa.types.is_duration(kind) else micros
    values = [str(value) if isinstance(value, uuid.UUID) else value for value in column.to_pylist()]
    return [v.encode() if isinstance(v, str) else "nan" if v != v else v for v in values]


def hashed(text: bytes) -> int:
    code = 0xCBF29CE484222325
    for byte in b"0:" + text:
        code = (code ^ byte) * 0x100000001B3 % 2**64
    return code % BUCKETS


def coded(column: pa.Array) -> tuple[str, Json, list[Any]]:
    """A dtype and options that lose as little of a flat column as can be, and the numbers that they should give."""
    kind, values = item_type(column.type), plain_values(column)
    dtype, options, code = "int64", dict[str, Any](), int
    if is_text(kind):
        options, values = {"hash_buckets": BUCKETS, "verbatim": True}, [v if v is None else hashed(v) for v in values]
    elif pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale):
        dtype, options, code = "float32", {"round": True}, float  # type: ignore[assignment]
    elif pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
        options, values = {"round": True}, [v if v is None else v // 10**6 for v in values]
    elif kind == pa.uint64():
        options, values = {"keys": True}, [v if v is None or v < 2**63 else v - 2**64 for v in values]
    return dtype, options, [MISSING if v in (None, "nan") else code(v) for v in values]


def as_feature(name: str, column: pa.Array) -> Feature:
    if not is_list(column.type):
        dtype, options, numbers = coded(column)
        return Feature(name, dtype, [1], options, numpy.array(numbers, dtype).reshape(-1, 1))
    lengths = column.value_lengths().fill_null(0).to_pylist()
    items, shape = column.flatten(), [max(lengths) + 2]
    while is_list(items.type):
        shape.append(len(items[0]))
        items = items.flatten()
    dtype, options, numbers = coded(items)
    expected = numpy.full((len(column), *shape), PAD, dtype)
    expected[numpy.arange(shape[0]) < numpy.array(lengths)[:, None]] = numpy.array(numbers, dtype).reshape(
        -1, *shape[1:]
    )
    return Feature(name, dtype, shape, {**options, "pad": PAD}, expected.reshape(len(column), -1))


class Runner(NamedTuple):
    program: str
    scratch: Path
    unchecked_rows: set[int]

    def predict(self, path: Path, features: list[Feature], *flags: str | Path) -> subprocess.CompletedProcess[str]:
        nodes, sources, predicted = [], {}, []
        for i, feature in enumerate(features):
            nodes.append({"name": f"x{i}", "op": "Placeholder", "dtype": feature.dtype, "shape": [-1, *feature.shape]})
            sources[f"x{i}"] = {"path": str(path), "columns": feature.name, "missing": MISSING, **feature.options}
            predicted += ["--predict", f"x{i}"]
        graph = self.scratch / "graph.json"
        graph.write_text(json.dumps({"nodes": nodes, "data": {"eval": sources}}))
        command: list[str | Path] = [self.program, graph, *predicted, *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    def output(self, path: Path, features: list[Feature], name: str, *flags: str) -> Path:
        done = self.predict(path, features, "--output", self.scratch / name, *flags)
        if done.returncode:
            raise Mismatch(done.stderr.strip())
        return self.scratch / name

    def compare(self, name: str, found: list[Any], expected: list[Any]) -> None:
        if len(found) != len(expected):
            raise Mismatch(f"{name}: found {len(found)} rows, expected {len(expected)}")
        for row, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            if ours != theirs and row not in self.unchecked_rows:
                raise Mismatch(f"{name}: row {row}: found {ours}, expected {theirs}")


def check_features(runner: Runner, path: Path, features: list[Feature]) -> None:
    with runner.output(path, features, "out.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    start = 0
    for feature in features:
        end = start + feature.expected.shape[1]
        parse = float if feature.dtype == "float32" else int
        found = numpy.array([[parse(cell) for cell in row[start:end]] for row in rows], feature.dtype)
        runner.compare(feature.name, found.tolist(), feature.expected.tolist())
        start = end


def as_carried(column: pa.Array, output: pa.DataType) -> list[Any]:
    """An output has no type for decimals or times of day."""
    values = plain_values(column)
    if pa.types.is_decimal(column.type):
        exact = is_text(output)
        return [
            v if v is None else f"{v:f}".encode() if exact else float(v) if column.type.scale else v for v in values
        ]
    if pa.types.is_date(column.type) and is_text(output):  # a folder's name
        return [str(day).encode() for day in column.to_pylist()]
    if pa.types.is_time(column.type):
        times = [v if v is None else datetime.datetime.min + datetime.timedelta(microseconds=v) for v in values]
        return [v and v.time().isoformat().encode() for v in times]
    return values


def check_carried(runner: Runner, path: Path, columns: dict[str, pa.Array], feature: Feature) -> None:
    output = runner.output(path, [feature], "out.parquet", *(f"--carry={name}" for name in columns))
    readings = {
        "pyarrow": pq.read_table(output, page_checksum_verification=True),
        "Polars": polars.read_parquet(output).to_arrow(),
        "DuckDB": pa.table(duckdb.read_parquet(str(output))),
    }
    for reader, table in readings.items():
        for name, column in columns.items():
            found = table[name].combine_chunks()
            runner.compare(f"{name}, carried and read by {reader}", plain_values(found), as_carried(column, found.type))
            if pa.types.is_integer(column.type) and found.type != column.type:
                raise Mismatch(f"{name} is {column.type}, but {reader} reads it as {found.type} once it is carried")
        predicted = numpy.array(table["x0"].to_pylist(), feature.dtype).reshape(len(table), -1)
        runner.compare(f"the prediction, read by {reader}", predicted.tolist(), feature.expected.tolist())


def check_refused(runner: Runner, path: Path, name: str) -> None:
    feature = Feature(name, "int64", [1], {}, numpy.empty(0))
    done = runner.predict(path, [feature], "--output", runner.scratch / "out.csv")
    if done.returncode != 2 or f'column "{name}": its type is' not in done.stderr:
        raise Mismatch(f"{name} is not refused by its name: exit {done.returncode}: {done.stderr.strip()}")


def read_column(path: Path, file: pq.ParquetFile, name: str) -> pa.ChunkedArray:
    try:
        return file.read([name])[0]
    except OSError:  # it cannot read DuckDB's page of only nulls in DELTA_BINARY_PACKED
        return pa.table(duckdb.read_parquet(str(path)).select(f'"{name}"'))[0]


def overflowing_rows(path: Path) -> set[int]:
    """Those with an INT96 so far off that pyarrow gives another time in each unit."""
    if path.is_dir():
        return set()
    rows: set[int] = set()
    for name in (leaf.path for leaf in pq.ParquetFile(path).schema if leaf.physical_type == "INT96"):
        tables = (pq.read_table(path, columns=[name], coerce_int96_timestamp_unit=unit) for unit in ("us", "ms"))
        fine, coarse = (table[0].cast(pa.int64()).to_pylist() for table in tables)
        rows |= {row for row, micros in enumerate(fine) if micros is not None and micros // 1000 != coarse[row]}
    return rows


def read_with_pyarrow(path: Path) -> tuple[pa.Table, set[str]]:
    """The table, and the names of the columns that hold neither numbers nor texts."""
    if path.is_dir():
        files = sorted(str(file) for file in path.rglob("*.parquet"))
        keys = pyarrow.dataset.partitioning(pa.schema({"date": pa.date32(), "place": pa.string()}), flavor="hive")
        schema = pa.unify_schemas([pq.read_schema(files[0]), keys.schema], promote_options="permissive")
        folder = pyarrow.dataset.dataset(files, schema, partitioning=keys)
        return folder.to_table(), set()
    file = pq.ParquetFile(path, coerce_int96_timestamp_unit="us")
    table = pa.table({name: read_column(path, file, name) for name in file.schema_arrow.names})
    others = {field.name for field in table.schema if pa.types.is_nested(item_type(field.type))}
    return table, others | {leaf.name for leaf in file.schema if leaf.converted_type == "INTERVAL"}


def check(runner: Runner, path: Path) -> str:
    table, others = read_with_pyarrow(path)
    columns = {name: table[name].combine_chunks() for name in table.column_names if name not in others}
    features = [as_feature(name, column) for name, column in columns.items()]
    if features:
        check_features(runner, path, features)
    flat = {name: column for name, column in columns.items() if not is_list(column.type)}
    if flat:
        check_carried(runner, path, flat, max(features, key=lambda feature: feature.expected.size))
    for name in others:
        check_refused(runner, path, name)
    unchecked = f"; pyarrow overflows in rows {sorted(runner.unchecked_rows)}" if runner.unchecked_rows else ""
    return f"{len(features)} columns read, {len(flat)} carried, {len(others)} refused{unchecked}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="dtf-run")
    parser.add_argument("folder", nargs="?", type=Path, help="check its *.parquet in place of new files")
    parser.add_argument("--rows", type=int, default=2500, help="of the new files (2500)")
    flags = parser.parse_args()
    decimal.getcontext().prec = 100
    passed = failed = 0
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["DTF_CACHE_DIR"] = str(scratch / "cache")
        (scratch / "files").mkdir()
        made = parquet_tables.write_all(scratch / "files", flags.rows)
        for path in sorted(flags.folder.resolve().glob("*.parquet")) if flags.folder else made:
            try:
                print(
                    f"ok   {path.name}: {check(Runner(flags.program, scratch, overflowing_rows(path)), path)}",
                    flush=True,
                )
                passed += 1
            except Mismatch as mismatch:
                print(f"FAIL {path.name}: {mismatch}", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
