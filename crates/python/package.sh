#!/bin/sh
# Usage: package.sh LIBRARY FOLDER
# Puts the package in FOLDER, for PYTHONPATH, around a library that Cargo has built already.
set -eu

rm -rf "$2/pennon"
mkdir -p "$2"
cp -R "$(dirname "$0")/../../python/pennon" "$2"
cp "$1" "$2/pennon/_pennon.abi3.so"
