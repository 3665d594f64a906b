#!/bin/sh
# Trains the shipped nano and dino. Repeat it to resume.
# Then copy runs/NAME/policy to policies/weights/NAME.
set -eu
train="crossview train rocket2"

$train --no-elimination --mirror-share 0 --out runs/nano-first

$train --checkpoint runs/nano-first --rounds 6 --episodes-per-round 1200 --glimpse-share 0.75 \
    --learner-share 0.8 --learning-rate 0.003 --seed 1 --out runs/nano

others="hunt_fence hunt_cowonly mine_emerald mine_coal interact_chest interact_house tool_fire
    tool_lava place_minecart place_door"
journeys=$(for _ in 1 2 3 4 5 6 7; do echo navigate_village navigate_ocean; done)
$train --preset dino --varied --checkpoint runs/nano-first --tasks $others $journeys --rounds 5 \
    --episodes-per-round 720 --glimpse-share 0.7 --learner-share 0.25 --teacher-stride 3 \
    --updates-per-round 560 --learning-rate 0.005 --decay-rounds 3 --seed 2 --out runs/dino
