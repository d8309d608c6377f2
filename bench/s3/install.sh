#!/usr/bin/env bash
# Puts MinIO at FOLDER/bin/minio: the one on the PATH, or else conda-forge's, if a conda client is at hand.
set -euo pipefail
folder=$1

rm -rf "$folder"
if minio=$(command -v minio); then
    mkdir -p "$folder/bin"
    ln -s "$minio" "$folder/bin/minio"
elif client=$(command -v micromamba || command -v mamba || command -v conda); then
    "$client" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
        minio-server=2025.01.20.14.49.07
else
    echo "warning: found neither minio nor micromamba, mamba or conda to install it." >&2
    echo "The tests will use moto, which only imitates S3, and the benchmarks will leave S3 out." >&2
fi
