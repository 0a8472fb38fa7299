"""Binary search in a vector, which `bisect` does not take."""

from librt.vecs import vec
from mypy_extensions import i64


def count_below(ascending: vec[i64], limit: i64) -> i64:
    low: i64 = 0
    high: i64 = len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low
