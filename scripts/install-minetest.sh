#!/bin/sh
# Installs Minetest and a virtual display for the tests, where that needs no password.
set -eu
packages="minetest xvfb libgl1-mesa-dri libglx-mesa0"

if command -v Xvfb >/dev/null && PATH="$PATH:/usr/games" command -v minetest >/dev/null; then
    exit 0
elif ! command -v apt-get >/dev/null; then
    echo "Tests of Minetest and the desktop adapter need: $packages"
elif [ "$(id -u)" = 0 ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $packages >/dev/null
else
    echo "For the tests of Minetest and the desktop adapter: sudo apt-get install $packages"
fi
