#!/bin/sh
# Installs Debian's headless Chromium and Firefox for the page's tests, where that needs no password.
# apt takes a lock, so run this after scripts/install-minetest.sh and not beside it.
set -eu
packages=chromium-headless-shell

for browser in chromium-headless-shell chromium chromium-browser google-chrome; do
    command -v $browser >/dev/null && packages=
done
command -v firefox-esr >/dev/null || packages="$packages firefox-esr"
[ -n "$packages" ] || exit 0
if ! command -v apt-get >/dev/null; then
    echo "Tests of the page need Chromium on PATH, and one of them firefox-esr."
elif [ "$(id -u)" = 0 ]; then
    install="apt-get install -y -qq --no-install-recommends $packages"
    export DEBIAN_FRONTEND=noninteractive
    # The lists are usually fresh from installing Minetest.
    $install >/dev/null 2>&1 || { apt-get update -qq && $install >/dev/null; }
else
    echo "For the tests of the page: sudo apt-get install $packages"
fi
