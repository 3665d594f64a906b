#!/bin/sh
# Makes an environment with the oldest Python that the bridge supports, if this machine has one.
set -eu
folder=$1

for python in python3.8 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.8.*/bin/python; do
    if "$python" -m venv --without-pip "$folder" 2>/dev/null; then
        sh "$(dirname "$0")/install-packages.sh" "$folder/bin/python" numpy==1.19.5 && exit 0
        rm -r "$folder"  # Or make would take it as built.
        exit 1
    fi
done
echo "Python 3.8 was not found, so the tests that need it will skip."
