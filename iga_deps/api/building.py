"""`link`, which makes a program of kernels that were built."""

from iga_deps.api.assigning import Assignment
from iga_deps.binary.new_zebin import new_zebin


def link(*results: Assignment, product: int | None = None) -> bytes:
    """A zebin with these kernels, each of which was declared, built and assigned. Needs libiga64.

    `product` is the number by which the runtime knows a device, as the platform's file lists it.
    By default the program is for every product that runs the same code.
    """
    return new_zebin([(result.kernel, result.binary) for result in results], product)
