"""How `Swsb` and `Platform` take a platform by its name, though the catalog lies above them."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

# Gives `hardware.catalog`, which is imported only then. The package puts it here.
CATALOG: "list[Callable[[], ModuleType]]" = []
