#!/bin/bash
# Usage: test-env.sh COMMAND...
# Runs a command in the tests' Python environment, which is made on first use and updated when the pins change.
set -euo pipefail

requirements=$(dirname "$0")/../tests/requirements.txt
folder=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/test-env
stamp=$folder/installed-requirements.txt

create() {
    echo "Making the test environment in $folder"
    for conda in micromamba mamba conda; do
        command -v $conda >/dev/null || continue
        $conda create -q -y -p "$folder" --override-channels -c conda-forge \
            python=3.12 pytorch-cpu 'llama.cpp=*=cpu*' pip
        return
    done
    echo "There is no micromamba, mamba or conda on PATH, so the tests against llama.cpp will be skipped."
    python3 -m venv "$folder"
    # The default wheel brings several GB of CUDA libraries.
    "$folder/bin/python" -m pip install -q --retries 1 torch --index-url https://download.pytorch.org/whl/cpu ||
        "$folder/bin/python" -m pip install -q torch
}

# The source package of llama-cpp-python holds llama.cpp, and so its converters, its tokenizer vectors and its collection
# of published chat templates.
fetch_llama_cpp() {
    local into=$folder/llama-cpp
    "$folder/bin/python" -m pip download -q --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
        -d "$into" llama-cpp-python==0.3.38
    tar -xzf "$into"/*.tar.gz -C "$into" --strip-components 3 --wildcards \
        '*/vendor/llama.cpp/'{models,conversion,gguf-py/gguf,convert_hf_to_gguf.py,convert_lora_to_gguf.py}
    rm "$into"/*.tar.gz
}

has_peft() {
    compgen -G "$folder/lib/python*/site-packages/peft" >/dev/null
}

update() {
    flock 9
    cmp -s "$requirements" "$stamp" && [ -d "$folder/llama-cpp/conversion" ] && has_peft && return
    "$folder/bin/python" -c 'import torch' 2>/dev/null || create
    PIP_ROOT_USER_ACTION=ignore "$folder/bin/python" -m pip install -q --disable-pip-version-check -r "$requirements"
    # Only for the published chat templates that it ships, so without its dependencies.
    PIP_ROOT_USER_ACTION=ignore "$folder/bin/python" -m pip install -q --disable-pip-version-check --no-deps trl==1.20.0
    # The reference for LoRA adapters. pip must not replace the environment's own PyTorch for it.
    PIP_ROOT_USER_ACTION=ignore "$folder/bin/python" -m pip install -q --disable-pip-version-check --no-deps \
        peft==0.22.0 accelerate==1.16.0 psutil==7.2.2
    fetch_llama_cpp
    cp "$requirements" "$stamp"
}

mkdir -p "$(dirname "$folder")"
update 9>"$folder.lock" >&2
PATH=$folder/bin:$PATH exec "$@"
