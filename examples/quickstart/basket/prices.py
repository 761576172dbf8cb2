from collections.abc import Iterable


def total(cents: Iterable[int], discount: int = 0) -> int:
    """The sum less `discount` percent, rounded down."""
    if not 0 <= discount <= 100:
        raise ValueError(f"a discount of {discount}% makes no sense")
    return sum(cents) * (100 - discount) // 100
