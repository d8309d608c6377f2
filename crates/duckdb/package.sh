#!/bin/sh
# Usage: package.sh LIBRARY EXTENSION
# Adds the footer by which DuckDB tells what a library was built for.
set -eu

field() {
    printf %s "$1"
    head -c $((32 - ${#1})) /dev/zero
}

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../../Cargo.toml")
platform=linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
mkdir -p "$(dirname "$2")"
# Written aside and renamed, since a running DuckDB may have the old file mapped.
strip -o "$2.part" "$1"
{
    for text in '' '' '' C_STRUCT_UNSTABLE "$version" v2.0.1 "$platform" 4; do field "$text"; done
    # The signature.
    head -c 256 /dev/zero
} >>"$2.part"
mv "$2.part" "$2"
