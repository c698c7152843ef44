"""Statistics that a few wild values do not move. They skip NaN, and give NaN where nothing is left."""

import numpy as np

from runsift.views.columns import Array

# More values than this no longer change a median by anything that matters. Multiples of the golden ratio spread evenly
# without falling in step with any period in the data.
_SAMPLE = np.sort(np.arange(20_000) * 0.6180339887498949 % 1)


def quantile(values: Array, share: float, axis: int = -1) -> Array:
    if values.shape[axis] == 0:
        return np.full(np.delete(values.shape, axis), np.nan)
    ordered = np.sort(values, axis)
    place = np.maximum((~np.isnan(values)).sum(axis, keepdims=True) - 1, 0) * share
    low, high = (np.take_along_axis(ordered, at(place).astype(np.intp), axis) for at in (np.floor, np.ceil))
    return np.asarray(low + (high - low) * (place % 1)).squeeze(axis)


def median(values: Array, share: float = 0.5, rows: Array | None = None) -> float:
    """The median, or another quantile, of `values` or of some `rows` of them."""
    count = len(values if rows is None else rows)
    sample = (_SAMPLE * count).astype(int) if count > len(_SAMPLE) else slice(None)
    return float(quantile(values[sample if rows is None else rows[sample]], share))


def spread(values: Array) -> float:
    """The standard deviation, estimated from the median absolute deviation."""
    return 1.4826 * median(np.abs(values - median(values)))


def noise(curve: Array) -> float:
    """The spread of a curve about its own trend."""
    return spread(np.diff(curve)) / 2**0.5


def block_medians(values: Array, width: int) -> Array:
    """The median of each `width` values. Blocks are counted from the end, and what is left at the start is dropped."""
    return quantile(values[len(values) % width :].reshape(-1, width), 0.5)


def run_starts(*keys: Array) -> Array:
    """Where any of the arrays differs from its previous element, which includes the first."""
    changes = np.zeros(len(keys[0]), bool)
    changes[:1] = True
    for key in keys:
        changes[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changes)


def place_in_run(starts: Array, length: int) -> Array:
    """For each of `length` elements, how far it is from the start of its run."""
    return np.asarray(np.arange(length) - np.repeat(starts, np.diff(starts, append=length)))
