#!/bin/sh
# Runs the CUDA tests and the GPU benchmark within ten minutes, with no network. Results go to $OUT (build/gpu-check).
#
#   bench/gpu-check.sh --prepare    where there is a network: puts the small wheels that it needs in build/wheels
#   bench/gpu-check.sh [OPTIONS]    on the GPU machine; OPTIONS are those of bench/gpu.py
#
# The machine's python3 must have pip, PyTorch for CUDA 13 (which brings cuda-bindings and NVRTC), NumPy, ml-dtypes and
# pytest. Nothing is installed into it.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
if [ "${1:-}" = --prepare ]; then
  exec "$python" -m pip download --quiet --only-binary=:all: --dest build/wheels lark platformdirs pygments setuptools
fi

out=${OUT:-build/gpu-check}
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
mkdir -p "$out"
"$python" -m pip install --quiet --no-index --find-links build/wheels --no-deps --target "$site" . lark platformdirs pygments
export PYTHONPATH="$site" PYTHONUNBUFFERED=1

failed=0
stage() {
  name=$1 seconds=$2
  shift 2
  echo "== $name"
  timeout --kill-after 3 "$seconds" "$python" "$@" >"$out/$name.log" 2>&1 || { echo "$name: exit status $?"; failed=1; }
  tail -n 25 "$out/$name.log"
}
stage tests 200 -m pytest -q tests/cuda -k "not cuda-sim and not stand_in"
stage float16 90 bench/gpu.py --dtype float16 --no-compile --json "$out/float16.json" "$@"
stage float32 270 bench/gpu.py --json "$out/float32.json" "$@"
exit $failed
