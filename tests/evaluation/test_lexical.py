import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from jgalign.evaluation.lexical import average_precision, best_f1, spearman


@given(st.integers(0, 1000))
def test_metrics_with_ties_equal_their_definitions(seed):
    scores, judgements = np.random.default_rng(seed).integers(6, size=(2, 30)).astype("f4")
    assert spearman(scores, judgements) == pytest.approx(spearmanr(scores, judgements)[0], abs=1e-5)
    positive = judgements > 2
    precisions = [positive[scores >= score].mean() for score in scores[positive]]
    assert average_precision(scores, positive) == pytest.approx(np.mean(precisions), abs=1e-5)
    f1 = [2 * positive[scores >= score].sum() / (positive.sum() + (scores >= score).sum()) for score in scores]
    assert best_f1(scores, positive) == pytest.approx(max(f1), abs=1e-5)
