"""The linear assignment problem, for the small matrices of lesions."""

from typing import NamedTuple

import numpy as np

from casekin.arrays import Floats, Integers
from casekin.compiled import inline


class Workspace(NamedTuple):
    row_of: Integers  # Each column's row, or -1.
    indices: Integers
    reals: Floats

    @classmethod
    def for_size(cls, size: int) -> Workspace:
        return cls(
            np.empty(size + 1, np.int64), np.empty((2, size + 1), np.int64), np.empty((3, size + 1))
        )


@inline
def _takes_its_favourite(costs: Floats, row: int, columns: int, space: Workspace) -> bool:
    """If that column is free, as it mostly is, there is no path to seek."""
    least, least_free, choice = np.inf, np.inf, 0
    for column in range(columns):
        cost = costs[column] - space.reals[1, column]
        least = min(least, cost)
        if space.row_of[column] < 0 and cost < least_free:
            least_free, choice = cost, column
    if least_free == least:
        space.reals[0, row], space.row_of[choice] = least, row
    return least_free == least


@inline
def assign(costs: Floats, rows: int, columns: int, space: Workspace) -> None:
    """Give each row its own column at least cost, by shortest augmenting paths.

    `costs` is flat, a row at a time, and `rows <= columns`. The answer is left in `space.row_of`.
    """
    row_price, column_price, reach = space.reals[0], space.reals[1], space.reals[2]
    row_of, came_from, done = space.row_of, space.indices[0], space.indices[1]
    for column in range(columns + 1):
        row_price[column] = column_price[column] = 0.0
        row_of[column] = -1
    for new_row in range(rows):
        if _takes_its_favourite(costs[new_row * columns :], new_row, columns, space):
            continue
        here = columns  # A spare column, from which the new row sets out.
        row_of[here] = new_row
        for column in range(columns + 1):
            reach[column], done[column] = np.inf, False
        while row_of[here] >= 0:
            done[here] = True
            row, step, nearest = row_of[here], np.inf, 0
            for column in range(columns):
                if not done[column]:
                    cost = costs[row * columns + column] - row_price[row] - column_price[column]
                    if cost < reach[column]:
                        reach[column], came_from[column] = cost, here
                    # Unlike lesions all tie, and a free column ends the path at once.
                    if reach[column] < step or (reach[column] == step and row_of[column] < 0):
                        step, nearest = reach[column], column
            for column in range(columns + 1):
                if done[column]:
                    row_price[row_of[column]] += step
                    column_price[column] -= step
                else:
                    reach[column] -= step
            here = nearest
        while here != columns:
            row_of[here] = row_of[came_from[here]]
            here = came_from[here]
