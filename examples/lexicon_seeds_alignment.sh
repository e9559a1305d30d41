#!/bin/sh
# A little parallel text gives a lexicon, which seeds the alignment of two large vocabularies.
#
#   examples/lexicon_seeds_alignment.sh BITEXT SOURCE.vec TARGET.vec FOLDER
set -eu
jgalign links "$1" --out "$4/links.txt" --lexicon "$4/lexicon.tsv"
jgalign align "$2" "$3" --dictionary "$4/lexicon.tsv" --out "$4/aligned"
