#!/bin/bash
# Usage: find-tool.sh nvcc|biome
# Prints the path of a tool that Debian lacks. If the machine has none, installs one from conda-forge in the user's cache.
set -euo pipefail
tool=$1
folder=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/$tool
case $tool in
nvcc) packages=(cuda-nvcc-impl=13.0 cuda-cudart-static) PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin ;; # 400 MB
biome) packages=(biome=2.4) ;;
esac

PATH=$PATH:$folder/bin command -v "$tool" && exit
for conda in micromamba mamba conda; do
    command -v $conda >/dev/null || continue
    echo "Installing $tool in $folder" >&2
    $conda create -q -y -p "$folder" --override-channels -c conda-forge "${packages[@]}" >&2
    echo "$folder/bin/$tool"
    exit
done
echo "There is no $tool, and no micromamba, mamba or conda on PATH to install one with." >&2
exit 1
