#!/usr/bin/env bats
# dtf reads Parquet as pyarrow does. PARQUET_PYTHON is any Python that has pyarrow, pandas, polars and duckdb.
# PARQUET_FILES is a folder of further files, such as the data of the project apache/parquet-testing.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

agree() {
    local python=${PARQUET_PYTHON:-python3}
    "$python" -c 'import duckdb, pandas, polars, pyarrow' 2>/dev/null ||
        skip "$python lacks pyarrow, pandas, polars or duckdb; set PARQUET_PYTHON"
    "$python" "$top/test/slow/parquet_reading.py" dtf-run "$@"
}

@test "on what pyarrow, pandas, Polars and DuckDB write" {
    agree
}

@test "on further files" {
    [[ ${PARQUET_FILES:-} ]] || skip "PARQUET_FILES is not set"
    agree "$PARQUET_FILES"
}
