"""Items that are in the data more than once."""

import numpy as np

from fewlabel.data.items import Items


def without_copies(items: Items) -> np.ndarray:
    """The rows that are left when each item stands once, with its label if a copy has one. They must be `hashed`.

    Where copies have different labels, all of those stay, since they tell how often each is right.
    """
    numbers = items.class_numbers(items.classes)
    labeled_first = np.argsort(numbers < 0, kind="stable")
    _, first, group = np.unique(items.fingerprints()[labeled_first], return_index=True, return_inverse=True)
    numbers = numbers[labeled_first]
    disputed = group[(numbers >= 0) & (numbers != numbers[first][group])]
    return np.union1d(labeled_first[first], labeled_first[np.isin(group, disputed) & (numbers >= 0)])
