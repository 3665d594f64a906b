#!/bin/sh
# Runs `uv pip install` for the given Python, with the remaining arguments. uv takes a fraction of
# pip's time but does not read pip's settings, so a mirror that pip is set up to use is passed on.
set -eu
bin=$(dirname "$0")/../.venv/bin
python=$1
shift

mirror=${PIP_INDEX_URL:-$("$bin/python" -m pip config get global.index-url 2>/dev/null || true)}
if [ -n "$mirror" ]; then
    export UV_DEFAULT_INDEX="${UV_DEFAULT_INDEX:-$mirror}"
fi
export UV_COMPILE_BYTECODE="${UV_COMPILE_BYTECODE:-true}" # As pip does.
export UV_HTTP_TIMEOUT="${UV_HTTP_TIMEOUT:-180}"
exec "$bin/uv" pip install --quiet --system-certs --python "$python" "$@"
