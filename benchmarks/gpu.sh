#!/usr/bin/env bash
# A few minutes on a GPU: the CUDA tests, training with both poolings, agreement with the CPU, and timings.
# Usage: benchmarks/gpu.sh [KITTI2015]. Needs the test and benchmarks extras.
set -euo pipefail
cd "$(dirname "$0")/.."
python -c "import torch; assert torch.cuda.is_available(), 'torch finds no GPU'"
out=$(mktemp -d)

python -m pytest -q -k "cuda or triton"
python train.py --preset paper --model.pooling torch --data.cache "$out/cache" --out "$out/paper"
python train.py --model.pooling torch --model.features.intensity false --data.cache "$out/cache" --out "$out/fast"
if python -c "import torch_scatter"; then
    python train.py --preset paper --model.pooling torch_scatter --data.cache "$out/cold" --out "$out/scatter"
fi
python -m benchmarks.speed "$out"/{paper,fast}/model.safetensors ${1:+--root "$1"}
