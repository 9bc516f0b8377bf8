#!/usr/bin/env bash
# English to German on Multi30k, from text to a BLEU score on test2016. The recipe is the published
# one for a Transformer of 2.6 million parameters (LividWo/Revisit-MMT), which scored 41.02.
#
#   examples/multi30k.sh TEXT_FOLDER WORK_FOLDER [FLAGS OF assay mt train]
#
# TEXT_FOLDER is data/task1/raw or data/task1/tok of github.com/multi30k/dataset, gzipped or not.
# WORK_FOLDER must be new. The flags win over the recipe: try --fp16, or --max-update 10.
# ASSAY names the program, and DEVICE the device.
set -euo pipefail

if (($# < 2)) || [[ ! -d $1 || -e $2 ]]; then
    echo "usage: $0 TEXT_FOLDER NEW_WORK_FOLDER [FLAGS OF assay mt train]" >&2
    exit 2
fi
text=$1
work=$2
shift 2
assay=${ASSAY:-$(dirname "$0")/../build/assay}
[[ -n ${ASSAY:-} || -x $assay ]] || assay=assay
device=${DEVICE:-auto}
mkdir -p "$work"

if [[ -e $text/train.lc.norm.tok.en || -e $text/train.lc.norm.tok.en.gz ]]; then
    ending=.lc.norm.tok
    steps=()
else
    ending=
    steps=(--lowercase --normalize --tokenize)
fi
"$assay" mt prepare --source-lang en --target-lang de --trainpref "$text/train$ending" \
    --validpref "$text/val$ending" --testpref "$text/test_2016_flickr$ending" "${steps[@]}" \
    --learn-bpe 10000 --joined-dictionary --destdir "$work/data" --out "$work/prepare"
prepared_s=$SECONDS

# The recipe ran on two GPUs, hence update-freq, and under fairseq 0.9, hence the two v0.9 forms.
cat >"$work/recipe.yaml" <<RECIPE
arch: transformer
encoder-embed-dim: 128
encoder-ffn-embed-dim: 256
encoder-attention-heads: 4
encoder-layers: 4
decoder-attention-heads: 4
decoder-layers: 4
share-all-embeddings: true
dropout: 0.3
ffn-init: v0.9
criterion: label_smoothed_cross_entropy
label-smoothing: 0.1
label-smoothing-form: v0.9
adam-betas: (0.9, 0.98)
clip-norm: 25
lr: 0.005
lr-scheduler: inverse_sqrt
warmup-updates: 2000
warmup-init-lr: 1e-7
max-tokens: 4096
update-freq: 2
max-update: 8000
patience: 10
keep-last-epochs: 10
average-last: 10
device: $device
RECIPE
"$assay" mt train "$work/data" --config "$work/recipe.yaml" --out "$work/train" "$@"
trained_s=$SECONDS

"$assay" mt translate "$work/data" --path "$work/train/models/checkpoint_average" --beam 5 \
    --remove-bpe --device "$device" --output "$work/test2016.de" --out "$work/translate"

# The published score is of lower-cased, tokenised text. The references in the data folder are that.
"$assay" mt bleu "$work/test2016.de" "$work/translate/references.txt" --tokenize none \
    --out "$work/bleu"

echo "It took $SECONDS s: $prepared_s to prepare, $((trained_s - prepared_s)) to train," \
    "and $((SECONDS - trained_s)) to translate and score."
