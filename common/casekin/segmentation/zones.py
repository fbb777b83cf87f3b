"""The parts of the body that the detector tells apart. Each is a site of `anatomy.sites`."""

from enum import StrEnum


class Zone(StrEnum):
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


# Normal uptake is rare here, so a focus needs no atlas to be believed.
TRUSTED = {Zone.RIGHT_LUNG, Zone.LEFT_LUNG, Zone.MEDIASTINUM, Zone.CHEST_WALL, Zone.SPINE}
VAGUE = {Zone.ABDOMEN, Zone.HEAD_AND_NECK, Zone.ELSEWHERE}  # The atlas of sites can do better.
