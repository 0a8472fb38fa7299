"""The type that `__reduce__` gives. A compiled class needs that method to be pickled or copied.

Types, opcodes and the like are compared by identity, so they are looked up again, not rebuilt.
"""

# A function and its arguments, or the name of a constant in the module of the object's class.
Recipe = tuple[object, tuple[object, ...]] | str
