#!/bin/sh
# From two tokenised texts, which need not be translations of each other, to a lexicon.
#
#   examples/text_to_translations.sh SOURCE.txt TARGET.txt FOLDER
set -eu
jgalign lexicon "$1" "$2" --out "$3/aligned"
jgalign translate "$3/aligned/src.npz" "$3/aligned/tgt.npz" --min-confidence 0.8 > "$3/sure.tsv"
head -n 30 "$3/sure.tsv"
