"""Conway's Game of Life on a torus with stamped gliders and a population census."""

import numpy as np

SMALL = {"n": 150, "generations": 60}
LARGE = {"n": 4096, "generations": 30}
RTOL = 0


def setup(n, generations):
    board = (np.random.default_rng(21).random((n, n)) < 0.3).astype(np.uint8)
    board[:30, :30] = 0
    glider = [[0, 1, 0], [0, 0, 1], [1, 1, 1]]
    board[2:5, 2:5] = glider
    board[12:15, 20:23] = np.fliplr(glider)
    return board, generations


def run(board, generations):
    age = np.zeros(board.shape, np.uint16)
    population = np.zeros(generations, dtype=int)
    for g in range(generations):
        neighbours = sum(
            np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j
        )
        board = np.logical_or(neighbours == 3, (board == 1) & (neighbours == 2)).view(np.uint8)
        age += board
        age *= board
        population[g] = board.sum()
    ages, counts = np.unique(age, return_counts=True)
    return {
        "board": board,
        "population": population,
        "ages": ages,
        "age_counts": counts,
        "still_cells": np.argwhere(age >= generations // 2),
        "swing": int(np.ptp(population)),
    }
