#!/bin/sh
# Vectors from unrelated texts, aligned with no dictionary, help to link the words of a small parallel text.
#
#   examples/vectors_guide_links.sh BITEXT SOURCE.vec TARGET.vec FOLDER
set -eu
jgalign align "$2" "$3" --out "$4/aligned"
jgalign links "$1" --vectors "$4/aligned/src.vec" "$4/aligned/tgt.vec" --out "$4/links.txt"
