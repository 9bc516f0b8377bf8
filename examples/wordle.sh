#!/usr/bin/env bash
# Teaches a model Wordle: fine-tuning on a solver's games, then GRPO. Each stage is scored on secrets
# that no training has had, and so is the choice of spending GRPO's time on more fine-tuning.
#
#   examples/wordle.sh WORK_FOLDER [MODEL]
#
# WORK_FOLDER must be new. MODEL is a folder or a hub name, such as Qwen/Qwen3-1.7B; without it, a
# small model starts from random weights. ASSAY names the program, and RECIPE a folder of settings
# like those in examples/wordle/.
set -euo pipefail

if (($# < 1 || $# > 2)) || [[ -e $1 ]]; then
    echo "usage: $0 NEW_WORK_FOLDER [MODEL]" >&2
    exit 2
fi
work=$1
here=$(dirname "$0")
assay=${ASSAY:-$here/../build/assay}
[[ -n ${ASSAY:-} || -x $assay ]] || assay=assay
if (($# == 2)); then
    start=(--model "$2")
    recipe=${RECIPE:-$here/wordle/pretrained}
else
    start=(--preset small --tokenizer "$work/data/tokenizer")
    recipe=${RECIPE:-$here/wordle/small}
fi
mkdir -p "$work"

score() {
    "$assay" wordle eval --config "$recipe/eval.yaml" --out "$work/score-$1" "${@:2}" |
        tee "$work/score-$1.txt"
}

fine_tune() {
    "$assay" sft --config "$recipe/sft.yaml" --data "$work/data/games.jsonl" --out "$work/$1" "${@:2}"
    score "$1" --model "$work/$1/model"
}

seconds_in_steps() {
    grep -o '"step_s":[^,}]*' "$work/$1/metrics.jsonl" | awk -F: '{ sum += $2 } END { print sum }'
}

"$assay" wordle data --config "$recipe/data.yaml" --out "$work/data"
score base "${start[@]}"
fine_tune sft "${start[@]}"
"$assay" rl --config "$recipe/rl.yaml" --env wordle --model "$work/sft/model" --out "$work/rl"
score rl --model "$work/rl/model"
both_stages_s=$SECONDS

steps=$(awk -F, -v seconds="$(seconds_in_steps rl)" \
    '$1 == "train.step_time" { print int(seconds / $4) + 1 }' "$work/sft/measurements.csv")
fine_tune more-sft --model "$work/sft/model" --steps "$steps" --seed 2

"$assay" diff "$work/score-sft" "$work/score-rl" --out "$work/sft-against-rl"
echo
for stage in sft rl more-sft; do
    printf '%-8s %7.1f s in steps %s\n' "$stage" "$(seconds_in_steps "$stage")" \
        "$(grep -F wordle.win_rate "$work/score-$stage.txt")"
done
echo "Both stages took $both_stages_s s with their data and scores, and all of it $SECONDS s."
