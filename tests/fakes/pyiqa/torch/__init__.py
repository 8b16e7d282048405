"""An array stands in for a tensor."""


def from_numpy(array):
    return array


def manual_seed(_seed):
    pass
