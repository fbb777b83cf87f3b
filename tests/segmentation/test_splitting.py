import numpy as np

from casekin.anatomy.organs import CANDIDATE_LABEL
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation.splitting import halves, peaks_at

ROW = np.array([[[2, 9, 3, 7, 2, 0, 0, 2, 12, 2]]], np.float32)
SUV = Volume(ROW, Grid(ROW.shape, np.zeros(3), np.eye(3)[::-1]))


def test_a_piece_that_holds_neither_peak_stays_with_the_first():
    parts = halves(SUV.holding(ROW > 0), SUV, [(1, 0, 0), (3, 0, 0)])
    first, second = ({*part.points_mm()[:, 0]} for part in parts)
    assert ({1, 7, 8, 9} <= first, {3, 4} <= second, len(first) + len(second)) == (True, True, 8)


def test_a_candidate_is_split_by_its_own_peaks_though_others_share_its_label():
    labels = SUV.holding((ROW > 0) * np.uint8(CANDIDATE_LABEL))
    assert peaks_at((2, 0, 0), SUV, labels) == ((1, 0, 0), (3, 0, 0))
    assert peaks_at((7, 0, 0), SUV, labels) == ((8, 0, 0),)
    assert peaks_at((5, 0, 0), SUV, labels) is None
