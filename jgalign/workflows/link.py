"""`jgalign.link`: the links between the words of parallel text."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from jgalign.bitext import batches, decoding, training
from jgalign.bitext.config import FAST_ALIGN, Config
from jgalign.bitext.encoded import Encode, with_encoder
from jgalign.bitext.linker import Linker
from jgalign.bitext.lookup import SWAPPED
from jgalign.bitext.priors import with_pairs
from jgalign.bitext.spans import between_words
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import Trained
from jgalign.bitext.vector_prior import with_vectors
from jgalign.io.errors import InputError
from jgalign.io.link_model import read_link_model, write_link_model
from jgalign.io.links import link_names
from jgalign.io.output import check_destination
from jgalign.io.passages import Passage
from jgalign.options import LINK_MODE, LinkFormat, LinkMode, Subwords
from jgalign.settings import Progress, check_static, silent
from jgalign.workflows import arguments, link_priors
from jgalign.workflows.arguments import DetailedProgress, Dictionary, FileName, VectorReader, Vectors
from jgalign.workflows.link_encoders import EncoderChoice
from jgalign.workflows.link_input import ParallelText
from jgalign.workflows.link_results import LinkedPairs, LinkedPart, Posteriors, count_unusual

PRESETS = {"default": Config(), "fast_align": FAST_ALIGN}
Sentence = str | Sequence[str]
# Each part of the text, its links, and a function from a pair's place in the part to the pair's posteriors.
Decoded = Iterable[tuple[Passage, decoding.Links, Callable[[int], np.ndarray]]]


def link(
    pairs: FileName | Iterable[tuple[Sentence, Sentence]] | Iterable[Sentence],
    target: FileName | Iterable[Sentence] | None = None,
    *,
    raw: bool = False,
    tokenised: bool = False,
    subwords: Subwords | None = None,
    format: LinkFormat | None = None,
    mode: LinkMode = LINK_MODE,
    threshold: float | None = None,
    encoder: FileName | Encode | None = None,
    layer: int | None = None,
    load: FileName | Trained | None = None,
    save: FileName | None = None,
    preset: Literal["default", "fast_align"] | None = None,
    dictionary: Dictionary | None = None,
    gold: link_priors.GoldLinks | None = None,
    vectors: tuple[Vectors, Vectors] | None = None,
    posteriors_of: int | None = None,
    columns: tuple[int, int] | None = None,
    encoding: str = "utf-8",
    read_vectors: VectorReader | None = None,
    on_part: Callable[[LinkedPart], None] | None = None,
    on_bad_line: Callable[[InputError], None] | None = None,
    progress: Progress | None = None,
    announce: Callable[[str], None] = silent,
    **settings: Any,
) -> LinkedPairs:
    """Align the words of parallel text, as `jgalign links` does. It trains a model on the text, unless given `load`.

    The result is a list with each pair's links (source position, target position, probability). Positions count from 0.
    The list also has the trained `model` and the pairs' `scores`; see `LinkedPairs`.

    Args:
        pairs: Pairs (source, target), or a file of them. A sentence is a string with spaces between its tokens, or a
            list of tokens. With `target`, this is the source side alone.
        target: The target side, as sentences or as a file.
        raw: The text is not tokenised, and is cut into words.
        tokenised: Take every token as it stands, even if the text looks like prose.
        subwords: The tokens are subwords of this kind, and the links join the words that they form.
        format: What a link's ends are: "positions", "words", or "offsets", which are (start, end) in characters.
            The default is "offsets" for raw text, and otherwise "positions".
        mode: "posterior" keeps the links that pass `threshold`. The other modes combine the two best paths.
        threshold: The least probability of a link; 0.4 unless the loaded model has another.
        encoder: A model on Hugging Face, its folder, or a function from sentences to their `Pieces`.
        layer: The layer of the encoder whose states are compared.
        load: A trained model or its file. The text then goes through it in parts, and nothing is trained.
        save: A file to write the model to.
        preset: The defaults of `settings`.
        dictionary: Known translations, as a prior: a file, a mapping from words to words, or pairs of words.
        gold: Known links of the first pairs, as a prior: a file, or a list of (i, j) for each pair.
        vectors: Each side's aligned vectors, as a prior: files, `Table`s, or mappings from words to vectors.
        posteriors_of: The index of a pair for which the result holds the probability of every possible link.
        columns: The source's and the target's column in a file that has more, from 0.
        encoding: The encoding of the files.
        read_vectors: A function that reads the files in `vectors`, in place of `read_table` with its defaults.
        on_part: Called with each `LinkedPart` as soon as it is linked. The result then keeps no links and no scores, so
            with `load`, memory does not grow with the text.
        on_bad_line: With `load` and a pipe, link each line as it arrives. A bad line is passed to this function as an
            error, and gets no links.
        progress: Called with a stage's name, how much of the stage is done, and its total.
        announce: Called with a sentence before an encoder is downloaded.
        **settings: Fields of `jgalign.bitext.config.Config`, such as `model`, `rounds` and `null_rate`.

    >>> links = link([("the cat", "le chat"), ("the dog", "le chien"), ("a cat", "un chat")])
    >>> [(i, j) for i, j, probability in links[0]]
    [(0, 0), (1, 1)]
    >>> [ends[:2] for ends in link([("a dog", "un chien")], load=links.model, format="words")[0]]
    [('a', 'un'), ('dog', 'chien')]
    """
    settings = arguments.given(settings)
    for_training = arguments.given({"preset": preset, "vectors": vectors, "dictionary": dictionary, "gold": gold})
    config = _checked_config(preset, {**settings, **arguments.given({"threshold": threshold})})
    if load is not None and (names := [*settings, *for_training]):
        raise InputError(f"--{names[0].replace('_', '-')}", "belongs to training, and cannot go with --load")
    if load is None and on_bad_line:
        raise InputError("on_bad_line", "needs a trained model in load")
    format = _checked_format(format, subwords, raw=raw)
    arguments.check_choice("mode", mode, decoding.MODES)
    arguments.check_integers(0, posteriors_of=posteriors_of, layer=layer)
    if save is not None:
        check_destination(Path(save))
    encoders, report = EncoderChoice(encoder, layer, progress, announce), arguments.detailed(progress)
    text = ParallelText(
        pairs=pairs,
        target=target,
        columns=columns,
        encoding=encoding,
        raw=raw,
        tokenised=tokenised,
        on_bad_line=on_bad_line,
    )

    decoded: Decoded
    if load is None:
        whole = text.whole()
        if posteriors_of is not None and not _has_pair(whole, posteriors_of):
            raise _no_pair(text, posteriors_of)
        matrices = [] if vectors is None else link_priors.word_vectors(vectors, whole.text, encoding, read_vectors)
        known = [] if dictionary is None else link_priors.dictionary_rows(dictionary, whole.text, encoding, subwords)
        known += [] if gold is None else link_priors.gold_rows(gold, whole.text, encoding, subwords)
        model, prepared = _train(whole.text, config, matrices, known, encoders, report, probe=save is not None)
        links = decoding.link(model, prepared, mode, report)
        decoded = [(whole, links, functools.partial(decoding.posterior_matrix, model, prepared))]
    else:
        model_name = arguments.name_of(load, "load")
        model = load if isinstance(load, Trained) else read_link_model(model_name)
        if threshold is not None:
            model = model._replace(config=dataclasses.replace(model.config, threshold=threshold))
        decoded = _decode_in_parts(text, model, model_name, encoders, mode, report)

    result, scores = LinkedPairs(model), []
    for passage, links, posteriors in decoded:
        count_unusual(result, passage)
        if posteriors_of is not None and _has_pair(passage, posteriors_of):
            place = posteriors_of + 1 - passage.first
            result.posteriors = Posteriors(posteriors(place), *(side.sentence(place) for side in passage.text))
        word_links = between_words(links, passage.text, subwords) if subwords else links
        ends = None if format == "positions" else link_names(word_links, passage, format)
        part = LinkedPart(passage, word_links, ends)
        if on_part:
            on_part(part)
        else:
            result.extend(part.pairs())
            scores.append(part.scores())
    result.scores = np.concatenate([result.scores, *scores])
    if posteriors_of is not None and result.posteriors is None:
        raise _no_pair(text, posteriors_of)
    if save is not None:
        write_link_model(Path(save), model)
    return result


def _checked_config(preset: str | None, settings: dict[str, Any]) -> Config:
    arguments.check_choice("preset", preset or "default", PRESETS)
    config = dataclasses.replace(PRESETS[preset or "default"], **settings)
    check_static(config)
    arguments.check_numbers({name: value for name, value in settings.items() if name != "null_similarity"})
    for name in ("threshold", "null_rate"):
        if getattr(config, name) >= 1:
            raise ValueError(f"{name} must be under 1, not {getattr(config, name)!r}")
    return config


def _checked_format(format: LinkFormat | None, subwords: Subwords | None, *, raw: bool) -> LinkFormat:
    format = format or ("offsets" if raw else "positions")
    arguments.check_choice("format", format, get_args(LinkFormat))
    arguments.check_choice("subwords", subwords, (None, *get_args(Subwords)))
    if format == "offsets" and not raw:
        raise InputError("--format offsets", "needs --raw")
    if subwords and (raw or format != "positions"):
        raise InputError("--subwords", "takes tokenised text, and gives positions")
    return format


def _train(
    text: Bitext,
    config: Config,
    vectors: list[np.ndarray],
    known: link_priors.Rows,
    encoders: EncoderChoice,
    progress: DetailedProgress,
    *,
    probe: bool,
) -> tuple[Trained, batches.Prepared]:
    """The model, and the text as it was trained on."""
    encode = encoders.load()
    progress("pairing words")
    prepared, note = batches.prepare(text, config), None
    if vectors:
        prepared = prepared._replace(table=with_vectors(prepared.table, *vectors))
    if known:
        prepared = prepared._replace(table=with_pairs(prepared.table, *np.array(known).T))
    if encode:
        prepared, metric = with_encoder(prepared, encode, progress=progress)
        note = encoders.note(encode, metric, text, probe=probe) if metric else None
    return training.train(prepared, config, progress)._replace(encoder=note), prepared


def _decode_in_parts(
    text: ParallelText, model: Trained, name: Path, encoders: EncoderChoice, mode: str, progress: DetailedProgress
) -> Iterator[tuple[Passage, decoding.Links, Callable[[int], np.ndarray]]]:
    encode = encoders.load_for(model.encoder, name)
    try:
        linker = Linker(model, encode, mode)
    except ValueError as error:
        raise InputError(name, str(error)) from None
    if text.live:
        linker.warm_up()
    for passage in text.in_parts():
        progress("linking", detail=f" from line {passage.first:,}")
        if passage.first == 1 and linker.lookup.swapped(passage.text):
            raise InputError(name, SWAPPED)
        yield passage, linker.link(passage.text), functools.partial(linker.posterior_matrix, passage.text)


def _has_pair(passage: Passage, index: int) -> bool:
    """Whether the pair with this index in the whole text lies in `passage`, and has words."""
    place, lengths = index + 1 - passage.first, passage.text.source.lengths
    return 0 <= place < len(lengths) and bool(lengths[place])


def _no_pair(text: ParallelText, index: int) -> InputError:
    return InputError(text.names[0], "has no pair here to give the posteriors of", index + 1)
