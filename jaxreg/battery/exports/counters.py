"""How much each row of a time series adds to the discharge.

A cycler's counter may restart at each step, at each cycle or never, and may count one way or
both. Its increments are the same in every case.
"""

import numpy as np


def filled(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A gap repeats the value before it, or is 0 at the start of a cell."""
    known = np.where(np.isfinite(values) | first, np.arange(len(values)), 0)
    return np.nan_to_num(values[np.maximum.accumulate(known)])


def moves(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    return np.where(first, 0.0, np.diff(values, prepend=values[0]))


def of_own_counter(counter: np.ndarray, first: np.ndarray, new_cycle: np.ndarray) -> np.ndarray:
    """For a column that counts one direction only, with either sign."""
    move = moves(counter, first)
    rising, falling = (np.sum((s * move[1:] > 0) & (s * move[:-1] > 0)) for s in (1, -1))
    if min(rising, falling) > 0.1 * np.count_nonzero(move):
        return np.maximum(move, 0)  # PyBaMM's discharge capacity runs backwards during charge.
    counter = np.abs(counter)
    move = moves(counter, first)
    # A slight fall is rounding, and the rise that follows makes it good.
    restarted = move < -0.02 * (counter - move)
    carried = new_cycle & ~first & (counter > move)
    if carried.any() and restarted[carried].mean() > 0.5:
        # After a very short cycle, a restart need not be a fall.
        restarted |= new_cycle & (move != 0)
    added = np.where(restarted, counter, move)
    if restarted.sum() > 0.5 * np.sum(new_cycle & ~first):
        return np.where(first, counter, added)
    return _with_first(added, counter, first)


def of_shared_counter(
    counter: np.ndarray, first: np.ndarray, new_step: np.ndarray, discharging: np.ndarray
) -> np.ndarray:
    """For a column that counts charge as well: by step, signed, net or in total."""
    move = moves(counter, first)
    sign = np.sign(np.sign(move[discharging & ~new_step]).sum()) or 1.0
    counter, move = sign * counter, sign * move
    restarted = (move < -0.02 * np.abs(counter - move)) & (counter >= 0)
    if np.abs(move[new_step]).sum() > 0.4 * np.abs(move[~new_step]).sum():
        # It jumps between steps, so a step's first row is counted from whichever is nearer.
        restarted |= new_step & (counter >= 0) & (counter < move)
    added = np.where(restarted, counter, np.where(new_step, np.maximum(move, 0), move))
    return np.where(discharging, _with_first(added, counter, first), 0.0)


def of_current(
    current: np.ndarray, seconds: np.ndarray, new_step: np.ndarray, discharging: np.ndarray
) -> np.ndarray:
    """The trapezoid rule within each step, in Ah."""
    interval = np.diff(seconds, prepend=seconds[0])
    restarted = interval < 0
    interval = np.where(restarted, seconds, interval)
    # A step began at most one of its own intervals before its first row.
    opening = new_step | restarted
    following = np.append(np.where(opening, np.inf, interval)[1:], np.inf)
    interval = np.where(opening, np.minimum(interval, following), interval)
    size = np.abs(current)
    mean = np.where(opening, size, (size + np.roll(size, 1)) / 2)
    return np.where(discharging, mean * interval / 3600, 0.0)


def _with_first(added: np.ndarray, counter: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A first value counts if it is like the next increment, and not a total from before."""
    fresh = (counter > 0) & (counter < 2 * np.append(added[1:], 0))
    return np.where(first, np.where(fresh, counter, 0.0), added)
