#!/bin/bash
# Prints the path of an nvcc. If the machine has none, installs one from conda-forge (400 MB) in the user's cache.
set -euo pipefail
folder=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/nvcc

PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin:$folder/bin command -v nvcc && exit
for conda in micromamba mamba conda; do
    command -v $conda >/dev/null || continue
    echo "Installing nvcc in $folder" >&2
    $conda create -q -y -p "$folder" --override-channels -c conda-forge cuda-nvcc-impl=13.0 cuda-cudart-static >&2
    echo "$folder/bin/nvcc"
    exit
done
echo "There is no nvcc, and no micromamba, mamba or conda on PATH to install one with." >&2
exit 1
