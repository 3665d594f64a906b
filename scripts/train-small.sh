#!/bin/sh
# Trains the shipped small, in about an hour and a half of two cores and with 8 GB of scenes.
# Repeat it to resume. Then copy runs/small/policy to policies/weights/small.
set -eu
train="crossview train general"

# Mostly stills, which teach pointing.
$train --out runs/small-pointing --seed 1 --rounds 14 --stills 8 --episodes 2 --teacher-rounds 8 \
    --updates-per-round 200 --episodes-per-update 4 --decay-rounds 0

# Mostly episodes, which also teach the fusion when to stop and press.
$train --out runs/small-fusion --checkpoint runs/small-pointing/policy \
    --earlier runs/small-pointing --seed 2 --rounds 18 --stills 2 --episodes 5 --teacher-rounds 11 \
    --updates-per-round 170 --scenes-per-update 8 --episodes-per-update 6 --learning-rate 0.003 \
    --decay-rounds 16

# From here the fusion is frozen. The memory and the heads learn from their own mistakes.
memory="$train --checkpoint runs/small-fusion/policy --stills 0 --scenes-per-update 0
    --episodes-per-update 16 --learning-rate 0.003"
$memory --out runs/small-dagger --earlier runs/small-pointing runs/small-fusion --seed 3 \
    --rounds 12 --episodes 5 --copies 0 --teacher-rounds 0 --updates-per-round 250 \
    --goals-per-episode 2 --decay-rounds 9

# They also learn those episodes by heart, so they learn them anew, briefly and regularised.
$memory --out runs/small --earlier runs/small-pointing runs/small-fusion runs/small-dagger \
    --seed 4 --rounds 1 --episodes 0 --updates-per-round 800 --decay-rounds 1 --weight-decay 0.5 \
    --summary-dropout 0.6
