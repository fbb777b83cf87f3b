"""Exact nearest-neighbour and range search in kd trees and cluster trees."""

from casekin.trees.clusters import ClusterTree
from casekin.trees.points import KDTree

__all__ = ["ClusterTree", "KDTree"]
