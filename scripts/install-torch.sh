#!/bin/sh
# Installs torch for the given Python. On Linux the default build brings gigabytes of CUDA
# libraries, so a machine with no GPU gets the CPU build. What torch needs comes with crossview.
set -eu
python=$1
version=2.13.0

install() {
    "$python" -m pip install --quiet --no-deps "$@"
}

if "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; then
    exit 0
elif [ "$(uname -s)" != Linux ] || nvidia-smi >/dev/null 2>&1; then
    install "torch==$version"
# A mirror that pip is already set up to use may carry the CPU build. PyTorch's own index does.
elif ! install "torch==$version+cpu" 2>/dev/null; then
    install "torch==$version+cpu" \
        --extra-index-url https://download.pytorch.org/whl/cpu
fi
