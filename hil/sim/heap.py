"""The device's heap, as an account of what it holds."""

from collections.abc import Callable

FREE_AT_BOOT = 240_000
LARGEST_REGION = 110_592


class Heap:
    """The simulated free heap."""

    def __init__(self) -> None:
        self.leaked = 0
        self.holders: list[Callable[[], int]] = []
        self._lowest = FREE_AT_BOOT

    def free(self) -> int:
        """Measure the free bytes, which also moves the low-water mark."""
        free = max(0, FREE_AT_BOOT - self.leaked - sum(held() for held in self.holders))
        self._lowest = min(self._lowest, free)
        return free

    def figures(self) -> dict[str, int]:
        free = self.free()
        return {"free_heap": free, "min_free_heap": self._lowest, "largest_block": min(free, LARGEST_REGION)}
