#!/bin/sh
# Runs the CUDA tests and the GPU benchmark with no network, and prints a table. Results go to $OUT (build/gpu-check).
#
#   bench/gpu-check.sh --prepare    where there is a network: puts the small wheels that it needs in build/wheels
#   bench/gpu-check.sh [OPTIONS]    on the GPU machine; OPTIONS are those of bench/gpu.py
#
# $PYTHON (python3) must have PyTorch, cuda-bindings and NVRTC for one version of CUDA, and NumPy, ml-dtypes and pytest.
# Nothing is installed into it. It stops within ten minutes, or within $PATIENCE times that. It fails if any stage does,
# and so if there is no GPU.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
small="lark pexpect platformdirs prompt-toolkit ptyprocess pygments wcwidth"
if [ "${1:-}" = --prepare ]; then
  exec "$python" -m pip download --quiet --only-binary=:all: --dest build/wheels $small setuptools
fi

out=${OUT:-build/gpu-check}
mkdir -p "$out"
if [ -d build/wheels ]; then
  site=$(mktemp -d)
  trap 'rm -rf "$site"' EXIT
  "$python" -m pip install --quiet --no-index --find-links build/wheels --no-deps --target "$site" . $small
  export PYTHONPATH="$site"
fi
export PYTHONUNBUFFERED=1 RELAY_TEST_TARGET=cuda
case "$*" in *cuda-sim*) RELAY_TEST_TARGET=cuda-sim ;; esac

failed=0
stage() {
  name=$1 seconds=$(($2 * ${PATIENCE:-1}))
  shift 2
  echo "== $name"
  rm -f "$out/$name.json"
  status=0
  timeout --kill-after 3 "$seconds" "$python" "$@" >"$out/$name.log" 2>&1 || status=$?
  tail -n 25 "$out/$name.log"
  echo "$name $status" >>"$out/stages.txt"
  [ $status = 0 ] || failed=1
}
: >"$out/stages.txt"
stage tests 210 -m pytest -q tests/cuda tests/codegen
stage float16 110 bench/gpu.py --dtype float16 --no-compile --json "$out/float16.json" "$@"
stage float32 240 bench/gpu.py --json "$out/float32.json" "$@"
"$python" bench/gpu_table.py "$out" | tee "$out/table.md"
exit $failed
