#!/bin/sh
# Usage: package.sh LIBRARY FOLDER [EXTENSION]
# Puts the package in FOLDER, for PYTHONPATH, around a library that Cargo has built already, and
# with a DuckDB extension if one is given.
set -eu

rm -rf "$2/pennon"
mkdir -p "$2"
cp -R "$(dirname "$0")/../../python/pennon" "$2"
cp "$1" "$2/pennon/_pennon.abi3.so"
# The build of a wheel leaves its own among the sources.
rm -f "$2/pennon/pennon.duckdb_extension"
if [ -n "${3:-}" ]; then
    cp "$3" "$2/pennon/pennon.duckdb_extension"
fi
