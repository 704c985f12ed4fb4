"""Measures of predictions against true classes."""

import numpy as np

ECE_BINS = 15


def reliability(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean confidence and accuracy of each bin that has items. Equal bins include their upper edge."""
    bins = np.searchsorted(np.linspace(0, 1, ECE_BINS + 1, dtype=confidence.dtype)[1:-1], confidence)
    counts = np.bincount(bins)
    return counts[counts > 0], *(
        np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (confidence, right)
    )  # type: ignore[return-value]


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error."""
    counts, claimed, actual = reliability(confidence, right)
    return float(counts @ np.abs(claimed - actual) / counts.sum())
