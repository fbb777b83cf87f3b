import numpy as np
import pytest
from scipy import stats

from casekin.errors import InputError
from casekin.evaluation.retrieval import evaluate


def along(positions):
    return lambda query: abs(np.array(positions, float) - positions[query])


def test_scores_match_a_calculation_by_hand():
    labels, subjects = np.array([0, 1, 0, 1]), np.arange(4)
    scores = evaluate(
        {"mixed": along([0, 1, 3, 7]), "perfect": along([0, 8, 1, 9])}, labels, subjects, k=2
    )
    by_hand = [1 / 2, 1 / 3, 1 / 2, 1 / 2]
    assert scores["mixed"].map == pytest.approx(np.mean(by_hand))
    assert scores["mixed"].precision_at_k == pytest.approx(3 / 8)
    assert scores["perfect"].map == scores["perfect"].peak_precision == 1
    assert scores["perfect"].p_value == pytest.approx(stats.ttest_rel([1] * 4, by_hand).pvalue)


def test_a_patients_other_scans_are_no_evidence():
    labels, subjects = np.array([0, 0, 1, 0, 1]), np.array([0, 0, 1, 2, 3])
    assert evaluate({"x": along([0, 0, 1, 50, 99])}, labels, subjects, k=1)["x"].precision_at_k == 0
    with pytest.raises(InputError, match="No two patients"):
        evaluate({"x": along([0, 0])}, np.array([0, 0]), np.array([5, 5]))
