import jax.numpy as jnp
import numpy as np
import pytest

from jgalign.alignment.verdict import Evidence, judge


def evidence(contrasts, agreement, slots=3, samples=(0, 0, 0), held_out=(0, 0), cheap=3):
    """The first two starts agree by `agreement`, and no others do."""
    agreements = np.zeros((slots, slots))
    agreements[0, 1] = agreements[1, 0] = agreement
    padded = jnp.array(contrasts + [-np.inf] * (slots - len(contrasts)))
    return Evidence(
        jnp.array(len(contrasts)),
        padded,
        jnp.array(samples),
        jnp.array(agreements),
        *jnp.array(held_out),
        jnp.array(True),
        jnp.array(cheap),
    )


@pytest.mark.parametrize(
    ("seen", "verdict", "words"),
    [
        (evidence([5.0, 5.0], 0.6), "aligned", "60%"),
        (evidence([5.0, 5.0, 1.0], 0.05), "failed", "confirms"),
        (evidence([5.0, 1.0, 1.0], 0.05), "uncertain", "confirms"),
        (evidence([4.0, 4.0, 3.1], 0.6), "uncertain", "two different maps"),
        (evidence([4.0, 4.0, 3.1], 0.6, cheap=0), "aligned", "60%"),
        (evidence([0.5, 0.5, 0.1], 0.9), "failed", "decoy"),
        (evidence([4.0, 4.0, 3.9], 0.6), "uncertain", "two different maps"),
        (evidence([4.0, 4.0, 6.0], 0.6, samples=(0, 0, 1)), "aligned", "60%"),
        (evidence([4.0, 4.0, 1.0], 0.35), "aligned", "35%"),
        (evidence([0.3], 0, held_out=(200, 2000)), "aligned", "10% of the other half"),
        (evidence([0.3], 0, held_out=(3, 12)), "failed", "confirms"),
    ],
)
def test_the_rules(seen, verdict, words):
    status = judge(seen)
    assert status.verdict == verdict
    assert words in status.message


def test_weak_evidence_is_not_accepted_before_the_budget_is_spent():
    assert not judge(evidence([1.8, 1.8], 0.48)).aligned


def test_a_mapping_that_lost_what_the_search_found_fails():
    assert judge(evidence([5.0, 5.0], 0.9), kept=0.02).verdict == "failed"


@pytest.mark.parametrize(("kept", "patient", "aligned"), [(0.2, False, False), (0.2, True, True), (0.05, True, False)])
def test_only_the_patient_refinement_may_lead_far_from_its_start(kept, patient, aligned):
    assert judge(evidence([5.0, 5.0], 0.9), kept, patient).aligned == aligned
