"""Every command's arguments. Nothing here imports JAX or NumPy, so that help and usage errors come at once."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import get_args

from jgalign import options
from jgalign.cli.option_types import encoding, integer, number, share

CRITERIA = get_args(options.Criterion)
OUTPUTS = ("out", "scores", "lexicon", "save", "draw")


def align(parser: ArgumentParser) -> None:
    """Map two embedding files into one space."""
    add = parser.add_argument
    add("source", type=Path, metavar="SRC", help="vectors in any format that convert reads; words by frequency")
    add("target", type=Path, metavar="TGT", help="the same for the other side")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--preset", choices=("default", "paper"), default="default", help="the method")
    _search(parser)
    _labels(parser)
    add("--initial", type=Path, metavar="MAPPING", help="a mapping.npz to try before any start")
    add("--orthogonal", action="store_true", help="only rotate, so that distances are kept")
    add("--html", action="store_true", help="also write DIR/report.html; needs matplotlib")
    add("--test", type=Path, metavar="FILE", help="a lexicon to score in report.html; it does not change the result")


def fit(parser: ArgumentParser) -> None:
    """Map two embedding files into one space by known pairs or by class labels, with no search."""
    add = parser.add_argument
    add("source", type=Path, metavar="SRC", help="vectors in any format that convert reads")
    add("target", type=Path, metavar="TGT", help="the same for the other side")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add(
        "--dictionary",
        type=Path,
        metavar="FILE",
        help="the pairs, one a line (default: the words that both files have)",
    )
    _labels(parser)


def _labels(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--labels",
        type=Path,
        nargs=2,
        metavar=("SRC_LABELS", "TGT_LABELS"),
        help="in place of pairs, each row's class: one a line, or in an .npz file's array 'labels'",
    )
    add("--label-column", metavar="NAME", help="the column or array of SRC and TGT that holds each row's class")


def join(parser: ArgumentParser) -> None:
    """Map three or more embedding files into one space."""
    add = parser.add_argument
    add("first", type=Path, metavar="VECTORS", help="the space that the others are tried with first")
    add("others", type=Path, nargs="+", metavar="MORE", help="the other spaces")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for 1.vec, 2.vec and so on")


def translate(parser: ArgumentParser) -> None:
    """Print translations as lines of word, translation and score, with tabs between."""
    add = parser.add_argument
    add("source", type=Path, metavar="SRC", help="aligned source vectors, such as DIR/src.vec")
    add("target", type=Path, metavar="TGT", help="aligned target vectors, such as DIR/tgt.vec")
    _pair(parser)
    _lookups(parser, top=1)
    add(
        "--criterion",
        choices=(options.RANKED, *CRITERIA),
        default=options.RANKED,
        help="(default: %(default)s, whose score is the chance of being right)",
    )
    add("--min-confidence", type=share, default=0, metavar="P", help="leave out translations with a lower chance")
    add("--mutual", action="store_true", help="leave out translations that another word wants more")


def neighbours(parser: ArgumentParser) -> None:
    """Print the nearest words within one space, as lines of word, neighbour and score."""
    parser.add_argument("vectors", type=Path, metavar="VECTORS", help="vectors in any format that convert reads")
    _lookups(parser, top=10)
    parser.add_argument("--criterion", choices=CRITERIA, help="(default: nn; euclidean in up to 8 dimensions)")


def evaluate(parser: ArgumentParser) -> None:
    """Score aligned vectors by a lexicon, one embedding on similarity and entailment, or links by gold ones."""
    parser.usage = (
        "%(prog)s SRC TGT LEXICON [options]\n"
        "       %(prog)s VECTORS [--similarity FILE ...] [--entailment POSITIVE NEGATIVE] [options]\n"
        "       %(prog)s LINKS --gold FILE [--skip N] [options]"
    )
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="aligned vectors and a lexicon, vectors, or links")
    _pair(parser)
    add(
        "--criterion",
        choices=(options.RANKED, *CRITERIA),
        action="append",
        default=[],
        help="score by this too; may be repeated",
    )
    add("--similarity", type=Path, nargs="+", action="extend", default=[], metavar="FILE", help="word, word, score")
    add("--entailment", type=Path, nargs=2, metavar=("POSITIVE", "NEGATIVE"), help="a word and its hypernym a line")
    add("--gold", type=Path, metavar="FILE", help="sure links i-j and possible ones i?j, for the first lines of LINKS")
    add("--skip", type=integer(0), default=0, metavar="N", help="the gold links begin after this many lines")
    add("--gold-from-one", action=BooleanOptionalAction, help="the gold positions count from 1, as awesome-align's do")
    add("--links-from-one", action=BooleanOptionalAction, help="those of LINKS do")
    add(
        "--case",
        choices=("any", "exact", "lower"),
        default="any",
        help="find a word in any letter case, only as written (VecMap), or among lower-cased vectors (MUSE)",
    )


def apply(parser: ArgumentParser) -> None:
    """Map more raw vectors by a saved mapping."""
    add = parser.add_argument
    add("mapping", type=Path, metavar="MAPPING", help="the mapping.npz that align or fit wrote")
    add("vectors", type=Path, metavar="VECTORS", help="raw vectors, as align was given them")
    add("--side", choices=("source", "target"), required=True, help="the space that VECTORS are in")
    add(
        "--into",
        choices=("shared", "source", "target"),
        default="shared",
        help="the space to write (default: %(default)s)",
    )
    add("--out", type=Path, required=True, metavar="FILE", help="the file to write, in the format of its name")
    add("--exact", action="store_true", help="write whole covariances, not just their diagonals")
    add("--dtype", choices=get_args(options.VectorType), default="float32", help="of the output (default: %(default)s)")
    _writing(parser)


def export(parser: ArgumentParser) -> None:
    """Write the map into one side's raw space as plain arrays, for a program that does not have jgalign."""
    add = parser.add_argument
    add("mapping", type=Path, metavar="MAPPING", help="the mapping.npz that align or fit wrote")
    add("--into", choices=("source", "target"), required=True, help="the space that the exported map leads into")
    add("--out", type=Path, required=True, metavar="FILE", help="a .json or .safetensors file")
    add("--overwrite", action="store_true", help="replace an earlier file")


def convert(parser: ArgumentParser) -> None:
    """Write vectors as .vec, .tsv, .csv, .bin, .npz, .npy, .safetensors, .parquet, .arrow or .jsonl."""
    add = parser.add_argument
    add("vectors", type=Path, metavar="IN", help="the file to read; .gz, .bz2, .xz, .zst and .zip are unpacked")
    add("out", type=Path, metavar="OUT", help="the file to write, in the format of its name")
    add("--words", type=Path, metavar="FILE", help="the words of a file that holds only numbers, one a line")
    _writing(parser)
    add("--means-only", action="store_true", help="leave out the covariances of Gaussians")


def train(parser: ArgumentParser) -> None:
    """Train Gaussian embeddings on text."""
    add = parser.add_argument
    add("corpus", type=Path, nargs="+", metavar="CORPUS", help="files or folders of text with spaces between tokens")
    add("--out", type=Path, required=True, metavar="FILE.npz", help="the embedding to write")
    _text(parser, min_count=None, max_words=options.TRAIN_MAX_WORDS)
    add("--init", type=Path, metavar="VECTORS", help="take the first means, and the dimension, from these")
    add("--preset", choices=("default", "paper"), default="default", help="paper fine-tunes --init by its protocol")
    add("--dimension", type=integer(1, 4096), metavar="N", help=f"(default: {options.DIMENSION})")
    add("--energy", choices=get_args(options.Energy), help=f"(default: {options.ENERGY})")
    add("--covariance", choices=get_args(options.Covariance), help=f"(default: {options.COVARIANCE})")
    add("--window", type=integer(1, 16), metavar="N", help="words of context on either side")
    add("--negatives", type=integer(1, 1024), metavar="N", help="random contexts for each true one")
    add("--rate", type=number, metavar="X", help="Adagrad's, for the means")
    add("--variance-rate", type=number, metavar="X", help="Adagrad's, for the log-variances")
    add("--subsampling", type=number, metavar="X", help="word2vec's threshold for frequent words; 0 for none")
    add("--margin", type=number, metavar="X", help="use the max-margin loss with this margin, and not the softmax")
    add("--max-length", type=number, metavar="X", help="the bound on a mean's length")
    add("--spelling", type=number, metavar="X", help="the weight of character n-grams; 0 for none (default: 1)")


def lexicon(parser: ArgumentParser) -> None:
    """Learn a lexicon from two texts that need not be translations of each other."""
    add = parser.add_argument
    add("source", type=Path, metavar="SRC", help="a file or a folder of text with spaces between tokens")
    add("target", type=Path, metavar="TGT", help="the same in the other language")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for lexicon.tsv and the aligned vectors")
    _text(parser, min_count=options.MIN_COUNT, max_words=options.LEXICON_MAX_WORDS)
    _search(parser)
    add("--dimension", type=integer(16, 4096), default=options.DIMENSION, metavar="N", help="(default: %(default)s)")
    add(
        "--rounds",
        type=integer(0, 1000),
        default=options.ROUNDS,
        metavar="N",
        help="of training together, after the first alignment (default: %(default)s)",
    )


def links(parser: ArgumentParser) -> None:
    """Align the words of parallel text, and print i-j links line for line."""
    add = parser.add_argument
    add("bitext", type=Path, metavar="BITEXT", help="text with `source ||| target` on each line")
    add("target", type=Path, nargs="?", metavar="TARGET", help="the target side, if BITEXT holds only the source")
    add("--columns", type=integer(1), nargs=2, metavar=("S", "T"), help="the two sides' columns in BITEXT, from 1")
    add("--raw", action="store_true", help="the text is not tokenised; cut it into words, in any script")
    add("--subwords", choices=get_args(options.Subwords), help="the tokens are subwords; link the words that they form")
    add("--encoder", metavar="NAME", help="a Hugging Face model or a folder; try sentence-transformers/LaBSE")
    add(
        "--layer", type=integer(0), metavar="N", help="the encoder's layer (default: 6 for LaBSE, 8 for BERT and XLM-R)"
    )
    add(
        "--format", choices=get_args(options.LinkFormat), help="of a link's ends (default: positions; offsets if --raw)"
    )
    add("--out", type=Path, metavar="FILE", help="write the links here (default: standard output)")
    add("--mode", choices=get_args(options.LinkMode), default=options.LINK_MODE, help="(default: %(default)s)")
    add("--threshold", type=share, metavar="P", help="the least posterior of a link; higher is more precise")
    add("--probabilities", action="store_true", help="write links as i-j:probability")
    add("--scores", type=Path, metavar="FILE", help="write three scores for each pair, to filter a corpus by")
    add("--lexicon", type=Path, metavar="FILE", help="write the likely translations, as a dictionary")
    add("--save", type=Path, metavar="FILE.npz", help="write the model")
    add("--load", type=Path, metavar="FILE.npz", help="align with a saved model, and do not train")
    add("--draw", type=Path, metavar="FILE", help="draw one pair's posteriors as .svg or .png; needs matplotlib")
    add("--line", type=integer(1), default=1, metavar="N", help="the pair to draw (default: %(default)s)")
    add = parser.add_argument_group("training").add_argument
    add("--preset", choices=("default", "fast_align"), help="what the options below default to")
    add("--vectors", type=Path, nargs=2, metavar=("SRC", "TGT"), help="aligned vectors, as a prior on translations")
    add("--dictionary", type=Path, metavar="FILE", help="known pairs of words, as a prior on translations")
    add("--gold", type=Path, metavar="FILE", help="known links of the first lines, as a prior on translations")
    add("--model", choices=get_args(options.LinkModel), help="the model of positions")
    add("--joint", action=BooleanOptionalAction, help="train the two directions to agree")
    add("--sparse", action=BooleanOptionalAction, help="use a sparse prior on translations")
    add("--learn-positions", action=BooleanOptionalAction, help="update distances, tension or jumps")
    add("--learn-copies", action=BooleanOptionalAction, help="also train on pairs whose two sides are the same")
    add("--first-rounds", type=integer(0, 1000), metavar="N", help="rounds of IBM 1")
    add("--rounds", type=integer(1, 1000), metavar="N", help="rounds of the model")
    add("--null-rate", type=share, metavar="P", help="the chance that a word has no partner")
    add("--concentration", type=number, metavar="X", help="of the sparse prior")
    add("--prefix", type=integer(1), metavar="N", help="words that share this many first letters back each other up")
    add("--backoff", type=number, metavar="X", help="the weight of that; 0 for none")
    add("--spelling", type=number, metavar="X", help="the weight of like spellings; 0 for none")


def symmetrise(parser: ArgumentParser) -> None:
    """Combine the links of two directions, as atools does."""
    add = parser.add_argument
    add("forward", type=Path, metavar="FORWARD", help="links i-j, a line for each pair of sentences")
    add("reverse", type=Path, metavar="REVERSE", help="those of the other direction, also with the source first")
    add("--mode", choices=get_args(options.Heuristic), default="grow-diag-final-and", help="(default: %(default)s)")
    add("--swap", action=BooleanOptionalAction, help="REVERSE has the target first")


def demo(parser: ArgumentParser) -> None:
    """Align word vectors from English and French novels with no dictionary, and print some translations."""


COMMANDS = (
    *(align, fit, join, translate, neighbours, evaluate, apply, export, convert),
    *(train, lexicon, links, symmetrise, demo),
)


def add_shared(parser: ArgumentParser, command: str) -> None:
    """The options that mean the same wherever they apply."""
    add = parser.add_argument
    add("--quiet", action="store_true", help="show no progress")
    if command == "demo":
        return
    add("--json", action="store_true", help="print JSON")
    if command == "export":
        return
    add(
        "--encoding",
        type=encoding,
        default="utf-8",
        metavar="NAME",
        help="of the text that is read (default: %(default)s)",
    )
    add(
        "--unicode-errors",
        choices=("strict", "replace", "ignore", "backslashreplace"),
        default="strict",
        help="what to do with bytes that are no character (default: refuse them)",
    )
    if command == "symmetrise":
        return
    if command != "lexicon":
        _reading(parser)
    if command in ("align", "join", "train", "lexicon"):
        add("--seed", type=integer(0, 2**32 - 1), default=0, metavar="N", help="(default: %(default)s)")
    if command in ("train", "lexicon", "links"):
        add("--tokenised", action="store_true", help="take every token as it stands, even in prose")
    if command not in ("train", "lexicon"):
        add("--max-words", type=integer(1), metavar="N", help="read only the first N rows of each file of vectors")
    if command in ("align", "fit"):
        add("--map-only", action="store_true", help="write the map and the report, but no vectors")
    if command not in ("translate", "neighbours", "evaluate"):
        add("--overwrite", action="store_true", help="replace earlier results")


def _reading(parser: ArgumentParser) -> None:
    for option, meaning in (
        ("--tensor", "a safetensors file's matrix"),
        ("--id-column", "a table's column of words or ids"),
        ("--vector-column", "a table's column of vectors, or a pattern such as 'dim_*'"),
    ):
        parser.add_argument(option, action="append", default=[], metavar="NAME", help=f"{meaning}; may be repeated")


def _writing(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--underscores", action="store_true", help="write _ for a space inside a word")
    add("--one-cell", action="store_true", help="in .csv or .tsv, write each vector as a list in one cell")


def _search(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dictionary", type=Path, metavar="FILE", help="known pairs of words, one a line")
    add("--identical", action="store_true", help="take words spelled alike as known pairs")
    add(
        "--max-starts",
        type=integer(1, 1000),
        default=options.MAX_STARTS,
        metavar="N",
        help="the most transport starts (default: %(default)s)",
    )
    add(
        "--costly-starts",
        type=integer(0, 1000),
        default=options.COSTLY_STARTS,
        metavar="N",
        help="the most component starts after those (default: %(default)s)",
    )


def _text(parser: ArgumentParser, min_count: int | None, max_words: int) -> None:
    add = parser.add_argument
    add("--raw", action="store_true", help="the text is not tokenised; cut it into words, and put those in lower case")
    add("--text-field", metavar="NAME", help="the field of JSON Lines that holds the text (default: text)")
    add("--keep-case", action="store_true", help="with --raw, leave the letter case as it is")
    add("--epochs", type=integer(1), metavar="N", help="(default: from 50 on a small text to 3 on a large one)")
    add(
        "--min-count",
        type=integer(1),
        default=min_count,
        metavar="N",
        help=f"leave out rarer words (default: {options.MIN_COUNT})",
    )
    add(
        "--max-words",
        type=integer(2),
        default=max_words,
        metavar="N",
        help="the largest vocabulary (default: %(default)s)",
    )
    add(
        "--checkpoint-seconds",
        type=number,
        default=options.CHECKPOINT_SECONDS,
        metavar="X",
        help="time between checkpoints (default: %(default)s)",
    )


def _lookups(parser: ArgumentParser, top: int) -> None:
    add = parser.add_argument
    # With nargs="*", argparse would refuse words that come after an option.
    add("words", nargs="+", default=[], metavar="WORD", help="what to look up (default: all)").required = False
    add("--words", dest="word_file", type=Path, metavar="FILE", help="more words, one a line")
    add("--top", type=integer(1, 1000), default=top, metavar="K", help="lines a word (default: %(default)s)")


def _pair(parser: ArgumentParser) -> None:
    parser.add_argument("--mapping", type=Path, metavar="FILE", help="SRC and TGT are raw: map them by this first")
    parser.add_argument("--reverse", action=BooleanOptionalAction, help="swap the source and the target")
