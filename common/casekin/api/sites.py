"""The places in the body that foci are sorted into."""

from enum import StrEnum

MAX_LESIONS = 200


class Site(StrEnum):
    RIGHT_LUNG = "right_lung"
    LEFT_LUNG = "left_lung"
    MEDIASTINUM = "mediastinum"
    CHEST_WALL = "chest_wall"
    SPINE = "spine"
    BRAIN = "brain"
    HEART = "heart"
    ABDOMEN = "abdomen"
    HEAD_AND_NECK = "head_and_neck"
    ELSEWHERE = "elsewhere"


LUNGS = {Site.RIGHT_LUNG, Site.LEFT_LUNG}
# Normal uptake is rare here. Anywhere else a focus waits for a reviewer, as a candidate.
TRUSTED = {*LUNGS, Site.MEDIASTINUM, Site.CHEST_WALL, Site.SPINE}
