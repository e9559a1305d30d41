#!/bin/sh
# From two tokenised texts, which need not be translations of each other, to a lexicon.
#
#   examples/text_to_translations.sh SOURCE.txt TARGET.txt FOLDER
set -eu
jgalign train "$1" --out "$3/source.npz"
jgalign train "$2" --out "$3/target.npz"
jgalign align "$3/source.npz" "$3/target.npz" --out "$3/aligned"
jgalign translate "$3/aligned/src.npz" "$3/aligned/tgt.npz" > "$3/lexicon.tsv"
head -n 30 "$3/lexicon.tsv"
