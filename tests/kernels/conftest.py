import numpy as np
import pytest


@pytest.fixture
def finite_differences():
    def differences(loss, arrays, step=1e-5):
        """The loss of some arrays, and its slope in each of their numbers."""
        arrays = [np.array(array, np.float64) for array in arrays]
        slopes = [np.zeros_like(array) for array in arrays]
        for array, slope in zip(arrays, slopes, strict=True):
            for at in np.ndindex(array.shape):
                for sign in (1, -1):
                    array[at] += sign * step
                    slope[at] += sign * loss(*arrays) / (2 * step)
                    array[at] -= sign * step
        return loss(*arrays), slopes

    return differences
