#!/usr/bin/env bash
# Build one executable file that holds hashrec-spark and all that it needs but Spark itself.
#   deploy/pack.sh [OUTPUT [PEX OPTION...]]
# PYTHON names an interpreter that has pex and this package's dependencies, of the cluster's Python
# version, system and CPU type.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
output=${1:-dist/hashrec.pex}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Ship the kernels compiled, since a job cluster's nodes are always new.
mkdir "$scratch/source"
cp -r "$root"/{hashrec_spark,pyproject.toml,README.md} "$scratch/source"
find "$scratch/source" -name __pycache__ -prune -exec rm -r {} +
(cd "$scratch/source" && "$python" -B -m hashrec_spark.kernels hashrec_spark/kernels/compiled)

# The versions that this interpreter has, since equal results are promised on one library stack.
"$python" -m pip list --format=freeze --exclude hashrec-spark > "$scratch/versions.txt"
"$python" -m pip wheel --quiet --wheel-dir "$scratch/wheels" --constraint "$scratch/versions.txt" \
    "$scratch/source" pandas
# Spark hands its own pyspark to the workers through PYTHONPATH, which pex would otherwise hide.
"$python" -m pex hashrec-spark pandas --pre-resolved-dists "$scratch/wheels" \
    --inherit-path=fallback --output-file "$output" "${@:2}"
echo "$output"
