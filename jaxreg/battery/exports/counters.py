"""How much each row of a time series adds to the discharge.

A cycler's counter may restart at each step, at each cycle or never, and may count one way or
both. Its increments are the same in every case.
"""

import numpy as np

DAY = 86400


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
    current: np.ndarray,
    seconds: np.ndarray,
    new_cycle: np.ndarray,
    new_step: np.ndarray,
    discharging: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoid rule within each step, in Ah; and the rows that follow a gap."""
    interval = np.diff(seconds, prepend=seconds[0])
    # A time of day starts again at midnight, within an ordinary interval.
    overnight = (interval + DAY >= 0) & (interval + DAY <= 2 * np.roll(interval, -1))
    interval = np.where(
        overnight & (interval < 0) & (seconds.max() < DAY), interval + DAY, interval
    )
    restarted = interval < 0
    interval = np.where(restarted, seconds, interval)
    # A step began at most one of its own intervals before its first row.
    opening = new_step | restarted
    following = np.append(np.where(opening, np.inf, interval)[1:], np.inf)
    interval = np.where(opening, np.minimum(interval, following), interval)
    size = np.abs(current)
    mean = np.where(opening, size, (size + np.roll(size, 1)) / 2)
    interval = np.where(discharging, interval, 0.0)
    usual = np.maximum(np.roll(interval, 1), np.roll(interval, -1))
    gaps = _gaps(interval, usual, new_cycle)
    return mean * np.where(gaps, usual, interval) / 3600, gaps


def _gaps(interval: np.ndarray, usual: np.ndarray, new_cycle: np.ndarray) -> np.ndarray:
    """Intervals that matter, and dwarf both their neighbours and the other cycles' longest."""
    starts, cycle = np.flatnonzero(new_cycle), np.cumsum(new_cycle) - 1
    longest, total = np.maximum.reduceat(interval, starts), np.add.reduceat(interval, starts)
    known = np.sort(longest[longest > 0])
    typical = known[(len(known) - 1) // 2] if len(known) > 1 else 0
    return (
        (interval > 5 * np.maximum(usual, typical)) & (usual > 0) & (50 * interval > total[cycle])
    )


def glitches(
    counter: np.ndarray, first: np.ndarray, new_cycle: np.ndarray, new_step: np.ndarray
) -> np.ndarray:
    """Readings that leave a count which then goes on. They would pass for restarts."""
    size, rows = np.abs(counter), np.arange(len(counter))
    zero, cycle = size == 0, np.cumsum(new_cycle)
    # The nearest readings on either side that are not 0.
    before = np.roll(np.maximum.accumulate(np.where(zero, 0, rows)), 1)
    after = np.roll(np.minimum.accumulate(np.where(zero, rows[-1], rows)[::-1])[::-1], -1)
    low, high, earlier = size[before], size[after], size[before - 1]
    goes_on = (earlier > 0) & (earlier <= low) & (low <= high) & (high <= 3 * low)
    goes_on &= (
        (before < rows) & (rows < after) & (np.cumsum(first)[before] == np.cumsum(first)[after])
    )
    never_reset = len(np.unique(cycle[zero])) < 0.25 * cycle[-1]
    dropped = zero & ((cycle[before] == cycle[after]) | never_reset)
    alone = (after - before == 2) & ~new_step & ~np.roll(new_step, -1) & (high <= np.roll(size, -2))
    return goes_on & (dropped | (alone & ((size < 0.98 * low) | (size > 1.02 * high))))


def _with_first(added: np.ndarray, counter: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A first value counts if it is like the next increment, and not a total from before."""
    fresh = (counter > 0) & (counter < 2 * np.append(added[1:], 0))
    return np.where(first, np.where(fresh, counter, 0.0), added)
