"""Prints docs/reference.md from the docstrings. Run it by `make reference`."""

import enum
import importlib
import inspect

import jgalign

PUBLIC = {
    "jgalign": jgalign.__all__,
    "jgalign.mapping": ["SpaceMap", "RawMap", "sphere_map"],
    "jgalign.alignment.problem": ["Cloud", "Points"],
    "jgalign.alignment.supervised": ["Fitted", "HeldOut"],
    "jgalign.alignment.classes": ["FittedClasses", "ClassCounts", "Transfer"],
    "jgalign.alignment.migration": ["Overlap"],
    "jgalign.alignment.align": ["WordResult"],
    "jgalign.alignment.state": ["Curves", "Pairs", "Refinement"],
    "jgalign.alignment.regions": ["Regions"],
    "jgalign.alignment.starts": None,
    "jgalign.alignment.refinement": None,
    "jgalign.alignment.relaxation": ["relaxation_start"],
    "jgalign.alignment.wasserstein": ["init", "step", "update"],
    "jgalign.alignment.covariance": ["covariance_step", "objective"],
    "jgalign.alignment.paper": ["prepare", "init", "step", "advance", "schedule"],
    "jgalign.retrieval.matching": ["Matches"],
    "jgalign.retrieval.ranking": ["Translations"],
    "jgalign.retrieval.spelling": ["letters"],
    "jgalign.ops.transport": ["sinkhorn", "Transport"],
    "jgalign.ops.log_transport": ["log_sinkhorn"],
    "jgalign.ops.orthogonal": ["nearest_orthogonal", "procrustes"],
    "jgalign.ops.neighbours": ["nearest_neighbours", "csls_neighbours", "hubness", "top_products"],
    "jgalign.ops.gaussian": ["squared_wasserstein", "kl_divergence", "log_expected_likelihood"],
    "jgalign.ops.gaussian_procrustes": ["gaussian_procrustes", "GaussianFit", "covariance_cross"],
    "jgalign.ops.rank": ["open_directions", "numerical_rank"],
    "jgalign.parallel.mesh": ["device_mesh"],
    "jgalign.evaluation.retrieval": ["translate"],
    "jgalign.evaluation.translation": ["translation_ranks", "precision_at_k", "mean_reciprocal_rank"],
    "jgalign.evaluation.lexical": ["spearman", "average_precision", "best_f1"],
    "jgalign.bitext.model": ["init", "step", "posteriors", "viterbi"],
    "jgalign.bitext.hmm": ["init", "forward_backward", "viterbi", "update"],
    "jgalign.bitext.similarity": ["Pieces", "similarities", "differences", "matrix_from", "scale_from"],
    "jgalign.bitext.encoded": ["with_encoder"],
    "jgalign.bitext.linker": ["Linker"],
    "jgalign.bitext.spans": ["project_spans"],
    "jgalign.io.encoder": ["read_encoder"],
    "jgalign.io.tokens": ["tokenise", "word_spans"],
    "jgalign.training.trainer": ["init", "step", "embedding"],
    "jgalign.training.ngrams": ["ngrams", "smooth"],
    "jgalign.training.anchors": ["init", "anchor", "realign"],
    "jgalign.training.text": ["Text"],
    "jgalign.training.together": ["State", "run"],
    "jgalign.training.config": ["Config"],
    "jgalign.bitext.config": ["Config"],
    "jgalign.workflows.link_results": ["LinkedPairs", "LinkedPart", "Posteriors", "Tally"],
    "jgalign.workflows.train": ["TrainedWords"],
    "jgalign.workflows.lexicon": ["Lexicon"],
    "jgalign.io.corpus": ["read_corpus"],
    "jgalign.io.vectors": ["read_table", "write_table"],
    "jgalign.io.mapping": ["read_mapping", "write_mapping", "export_mapping"],
    "jgalign.io.checkpoint": ["read_checkpoint", "write_checkpoint"],
}


class Dots:
    """Stands for a default that is no plain value."""

    def __repr__(self):
        return "..."


def signature(value):
    """Names and plain defaults. The types are in the source."""
    parameters = [
        each.replace(
            annotation=each.empty,
            default=each.default
            if each.default is each.empty or isinstance(each.default, int | float | str | None)
            else Dots(),
        )
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def entry(name, value, level):
    if not callable(value) and not isinstance(value, property):
        yield f"{'#' * level} {name}\n\nA `{type(value).__name__}`.\n"
        return
    call = "" if isinstance(value, property | enum.EnumType) else signature(value)
    yield f"{'#' * level} {name}\n\n```text\n{name}{call}\n\n{inspect.getdoc(value)}\n```\n"
    if inspect.isclass(value):
        for member, part in vars(value).items():
            if not member.startswith("_") and (inspect.isfunction(part) or isinstance(part, staticmethod | property)):
                yield from entry(f"{name}.{member}", getattr(value, member), level + 1)


def reference():
    yield "# Reference\n\n`make reference` builds this from the docstrings. See also the [glossary](glossary.md).\n"
    for path, names in PUBLIC.items():
        module = importlib.import_module(path)
        yield f"## {path}\n"
        for name in names or module.__all__:
            yield from entry(name, getattr(module, name), 3)


if __name__ == "__main__":
    print("\n".join(reference()), end="")
