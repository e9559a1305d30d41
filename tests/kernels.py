"""Every public kernel, with small inputs for the contract suite."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jgalign
from jgalign import Embedding, Mapping, PaperConfig
from jgalign.alignment import covariance, paper, refinement, relaxation, starts, wasserstein
from jgalign.bitext import model as link_model
from jgalign.bitext import similarity
from jgalign.bitext.batches import prepare
from jgalign.bitext.config import Config as LinkConfig
from jgalign.bitext.model import POSITIONS
from jgalign.bitext.scores import Scores
from jgalign.bitext.text import Bitext
from jgalign.evaluation import lexical, retrieval, translation
from jgalign.mapping import sphere_map
from jgalign.ops import gaussian, log_transport, loss, neighbours, normalise, orthogonal, spectral, transport
from jgalign.ops.gaussian_procrustes import covariance_cross, gaussian_procrustes
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.rank import open_directions
from jgalign.retrieval.ranking import Translations
from jgalign.training import anchors, ngrams, trainer
from jgalign.training.config import Config
from tests.planted import clustered, gaussians_of, normal, rotation, unit

TINY_TEXT = prepare(Bitext.from_pairs([("a b", "x y z"), ("b", "y")]), LinkConfig())
OPTIMISER = optax.sgd(5.0, momentum=0.5)


class Kernel(NamedTuple):
    """A function of arrays, what makes its arguments from a seed, and whether it promises gradients."""

    function: Callable
    arguments: Callable
    differentiable: bool = False


def cost(seed):
    return (normal(seed, 7, 5),)


def clouds(seed):
    return unit(normal(seed, 14, 4)), unit(normal(seed + 50, 12, 4))


def weighted_plan(cost, rows, columns):
    weights = {"source_weights": jnp.exp(rows), "target_weights": jnp.exp(columns)}
    return log_transport.log_sinkhorn(cost, 1.0, tolerance=1e-6, **weights).plan


def paired(seed):
    return normal(seed, 14, 4), normal(seed + 50, 14, 4)


def gaussians(seed):
    x, y = clouds(seed)
    plan = np.random.default_rng(seed).dirichlet(np.ones(12), 14).astype(np.float32)
    return rotation(seed, 4), Embedding(x, 0.1 + x**2), Embedding(y, 0.1 + y**2), plan


def keyed(seed):
    return np.uint32(seed), *clouds(seed)


def ranks(seed):
    return (np.random.default_rng(seed).integers(1, 9, 12).astype(np.int32),)


def wasserstein_step(seed, x, y):
    optimiser = OPTIMISER
    state = wasserstein.init(jnp.eye(4, dtype=x.dtype), optimiser)
    state, info = wasserstein.step(jax.random.key(seed), state, x, y, optimiser, batch_size=8, epsilon=0.3)
    return state, info.similarity


def paper_step(seed, x, y):
    config = PaperConfig(start_steps=3, epsilon=0.5, rate=5.0)
    problem = paper.prepare(Embedding(x, 0.1 + x**2), Embedding(y, 0.1 + y**2), config)
    return paper.step(jax.random.key(seed), paper.init(problem, config), problem, config, 8)[0]


def relaxation_arguments(seed):
    x = clustered(seed, 30, 4, 5)
    return unit(x - x.mean(0)), unit(x - x.mean(0))[:26] @ rotation(seed, 4)


def reweighted_products(x, y):
    left, right = refinement.reweight(x, y, jnp.ones(len(x), x.dtype))
    return jnp.matmul(left, right.T, precision="highest")


def two_gaussians(kind):
    return lambda seed: (gaussians_of(kind, seed), gaussians_of(kind, seed + 10))


def training_step(seed, means):
    config, tokens = Config(dimension=5, negatives=3), jnp.arange(12).reshape(2, 6) % 7
    state = trainer.init(jax.random.key(seed), jnp.arange(1, 8), config, means)
    return trainer.step(jax.random.key(seed), state, trainer.Batch(tokens, 0 * tokens), config)


def anchored_round(means):
    config, rows = Config(dimension=5), jnp.arange(30)[:, None]
    own, other = (trainer.init(jax.random.key(0), jnp.ones(30), config, each) for each in (means, jnp.tanh(means)))
    found = Translations(rows, jnp.ones((30, 1), means.dtype), rows >= 0)
    copy = anchors.anchor(anchors.init(own, other, found, config), other, found, config)
    apart = trainer.embedding(own, config), trainer.embedding(other, config)
    x, y = anchors.realign(apart, (jnp.sin(means), jnp.cos(means)), found)
    # The shared axes have no fixed signs.
    return copy, jnp.sum(x.mean * y.mean, axis=1), x.variance.sum(axis=1)


def judged(seed):
    return normal(seed, 12), normal(seed + 50, 12)


def emissions(seed):
    return np.exp(normal(seed, 4, 3, 2)), np.exp(normal(seed + 1, 4, 2))


def positions_kernel(name, method):
    def function(emissions, null):
        scores = Scores(emissions, null, jnp.array([4, 2]), jnp.array([2, 3]))
        return getattr(POSITIONS[name], method)(POSITIONS[name].init(), scores, 0.1)

    return Kernel(function, emissions, method == "forward_backward")


def em_step(prior):
    config, (_, table, batches, _) = LinkConfig(), TINY_TEXT
    table = jax.tree.map(lambda leaf: leaf.astype(prior.dtype) if leaf.dtype.kind == "f" else leaf, table)
    table = table._replace(prior=prior)
    return link_model.step(link_model.init(table, config), batches, table, config)


def copies(seed):
    """A seed, a cloud and its noisy copy, a rough matrix between them, and a traced setting."""
    x = clustered(seed, 48, 10)
    y = x @ rotation(seed, 10) + normal(seed + 50, 48, 10) / 50
    return np.uint32(seed), x, y, rotation(seed, 10) + normal(seed, 10, 10) / 30, np.float32(1 + seed / 9)


def stage_kernel(stage):
    """A stage's mapping, as the scores that it gives: its axes are its own affair."""

    def function(seed, x, y, matrix, weight):
        pairs = np.arange(24)[:, None] + np.zeros(2, int)
        problem = jgalign.prepare(x, y, jgalign.Config(dispersion_weight=weight), dictionary=pairs)
        mapping = stage(jax.random.key(seed), Mapping.from_matrix(matrix), problem)
        return jnp.matmul(
            *(normalise.unit(mapping.map_source(x)), normalise.unit(mapping.map_target(y)).T), precision="highest"
        )

    return Kernel(function, copies)


def assessed(seed, x, y, matrix, _):
    status = jgalign.assess(jax.random.key(seed), Mapping.from_matrix(matrix), x, y)
    return status.code, status.agreement, status.kept


def pieces_alike(x, y):
    source, target = (similarity.Pieces(side, jnp.arange(len(side)) // 2) for side in (x, y))
    matrix = similarity.matrix_from(similarity.differences(source, target))
    return similarity.similarities(source, target, similarity.Metric(matrix, similarity.scale_from(x[:, 0])))


def wide_pairs(seed):
    x = normal(seed, 40, 12)
    return x, x[:, :10] + normal(seed + 50, 40, 10) / 2


def paired_gaussians(rank):
    """Gaussians and their noisy, turned copies, whose covariances the fit trusts fully."""

    def arguments(seed):
        mean, factor, turn = normal(seed, 16, 10), normal(seed + 1, 16, 10, rank), rotation(seed, 10)
        variance = 0.5 + normal(seed + 2, 16, 1) ** 2
        copy = Embedding(mean @ turn + normal(seed + 3, 16, 10) / 5, variance, turn.T @ factor)
        return Embedding(mean, variance, factor + normal(seed + 4, 16, 10, rank) / 5), copy

    return arguments


def from_samples_kernel(**options):
    def function(x):
        gaussians = Embedding.from_samples(x, jnp.arange(30) % 7 % 3, classes=3, **options)
        return gaussians.mean, gaussians.covariance()

    return Kernel(function, lambda seed: (normal(seed, 30, 4) * np.float32([4, 2, 0.5, 0.2]),), True)


STAGES = {
    "dictionary_start": stage_kernel(lambda key, _, problem: starts.dictionary_start(key, problem)),
    "transport_start": stage_kernel(lambda key, _, problem: starts.transport_start(key, problem)),
    "component_start": stage_kernel(lambda key, _, problem: starts.component_start(key, problem)),
    "cluster_start": stage_kernel(lambda key, _, problem: starts.cluster_start(key, problem)),
    "refine": stage_kernel(jgalign.refine),
    "refine_mixture": stage_kernel(lambda *given: refinement.refine_mixture(*given, rounds=2, averaged=2)),
    "refine_transport": stage_kernel(refinement.refine_transport),
    "assess": Kernel(assessed, copies),
    "fit": Kernel(lambda x, y: jgalign.fit(x, y).to_target(x), wide_pairs, True),
    "fit, Gaussians": Kernel(lambda x, y: jgalign.fit(x, y).to_target(x.mean), paired_gaussians(5), True),
    "match": Kernel(lambda x, y: jgalign.match(Mapping.from_matrix(jnp.eye(4, dtype=x.dtype)), x, y, True), clouds),
    "rank_translations": Kernel(
        lambda x, y: jgalign.rank_translations(x, y, jnp.arange(5), words=(["ab", "cd"] * 20,) * 2),
        lambda seed: (normal(seed, 40, 12), normal(seed, 40, 12) + normal(seed + 50, 40, 12) / 2),
    ),
}
KERNELS = {
    **STAGES,
    "matrix_powers": Kernel(
        usual_promotion(lambda x: spectral.matrix_powers(jnp.matmul(x.T, x, precision="highest"), (-0.5, 0.4))),
        cost,
        True,
    ),
    **{f"{name}, forward_backward": positions_kernel(name, "forward_backward") for name in ("ibm2", "diagonal", "hmm")},
    **{f"{name}, viterbi": positions_kernel(name, "viterbi") for name in ("ibm1", "hmm")},
    "similarities": Kernel(pieces_alike, clouds),
    "em_step": Kernel(em_step, lambda seed: (np.exp(normal(seed, 6)),)),
    **{
        f"{distance.__name__}, {kind}": Kernel(distance, two_gaussians(kind), True)
        for distance in (gaussian.squared_wasserstein, gaussian.kl_divergence, gaussian.log_expected_likelihood)
        for kind in ("diagonal", "full")
    },
    "alignment_loss": Kernel(lambda x, y: loss.alignment_loss(x, y, 0.5, tolerance=1e-6), clouds, True),
    **{
        f"alignment_loss, {kind}": Kernel(
            lambda x, y: loss.alignment_loss(x, y, 3.0, tolerance=1e-6), two_gaussians(kind), True
        )
        for kind in ("diagonal", "full")
    },
    "anchored_round": Kernel(anchored_round, lambda seed: (normal(seed, 30, 5),)),
    "smooth": Kernel(
        lambda means: ngrams.smooth(means, jnp.arange(4), ngrams.ngrams(["cat", "cats", "dog", "dogs"])),
        lambda seed: (normal(seed, 4, 3) + np.repeat(3 * normal(seed + 1, 2, 3), 2, axis=0),),
    ),
    "training_step": Kernel(training_step, lambda seed: (np.uint32(seed), normal(seed, 7, 5))),
    "spearman": Kernel(lexical.spearman, judged),
    "average_precision": Kernel(lambda scores, truth: lexical.average_precision(scores, truth > 0), judged),
    "best_f1": Kernel(lambda scores, truth: lexical.best_f1(scores, truth > 0), judged),
    "unit": Kernel(normalise.unit, cost, True),
    "sinkhorn": Kernel(lambda cost: transport.sinkhorn(cost, 0.5, tolerance=1e-5).plan, cost),
    "log_sinkhorn": Kernel(lambda cost: log_transport.log_sinkhorn(cost, 1.0, tolerance=1e-5).plan, cost, True),
    "log_sinkhorn, weighted": Kernel(weighted_plan, lambda seed: (*cost(seed), normal(seed, 7), normal(seed, 5)), True),
    "nearest_orthogonal": Kernel(orthogonal.nearest_orthogonal, lambda seed: (normal(seed, 5, 5),), True),
    "procrustes": Kernel(orthogonal.procrustes, paired, True),
    "covariance_cross": Kernel(
        covariance_cross,
        lambda seed: (normal(seed, 3, 5, 2), normal(seed + 1, 3, 4, 3), normal(seed + 2, 5, 4), normal(seed + 3, 3)),
        True,
    ),
    "gaussian_procrustes": Kernel(
        lambda x, y: gaussian_procrustes(x, y, jnp.ones(16, x.mean.dtype), steps=6), paired_gaussians(2), True
    ),
    "from_samples, full": from_samples_kernel(),
    "from_samples, low rank": from_samples_kernel(rank=2),
    "open_directions": Kernel(open_directions, cost),
    "top_products": Kernel(lambda x, y: neighbours.top_products(x, y, 3), clouds),
    "nearest_neighbours": Kernel(lambda x, y: neighbours.nearest_neighbours(x, y, 2), clouds),
    "hubness": Kernel(neighbours.hubness, clouds),
    "csls_neighbours": Kernel(lambda x, y: neighbours.csls_neighbours(x, y, neighbours.hubness(y, x), 2), clouds),
    "relaxation_start": Kernel(
        lambda x, y: relaxation.relaxation_start(x, y, steps=5, epsilon=0.3, tolerance=1e-5), relaxation_arguments
    ),
    "wasserstein_step": Kernel(wasserstein_step, keyed),
    "covariance_step": Kernel(lambda *batch: covariance.covariance_step(*batch, rate=2.0, epsilon=0.5), gaussians),
    "objective": Kernel(covariance.objective, gaussians, True),
    "paper_step": Kernel(paper_step, keyed),
    "reweight": Kernel(reweighted_products, paired),
    "map_apply": Kernel(lambda x, y: sphere_map(x).apply(Embedding(y, 1 + y**2)), paired, True),
    "translate": Kernel(lambda x, y: retrieval.translate(x, y, jnp.arange(5), 2), clouds),
    "translation_ranks": Kernel(
        lambda x, y: translation.translation_ranks(x, y, jnp.arange(3), jnp.array([[0, 4], [1, -1], [7, 2]])), clouds
    ),
    "precision_at_k": Kernel(lambda ranks: translation.precision_at_k(ranks, 3), ranks),
    "mean_reciprocal_rank": Kernel(translation.mean_reciprocal_rank, ranks),
}
