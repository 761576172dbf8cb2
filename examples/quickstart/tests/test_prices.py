import pytest
from basket.prices import total


def test_an_empty_basket_is_free():
    assert total([]) == 0


@pytest.mark.parametrize(("discount", "expected"), [(0, 199), (10, 179), (100, 0)])
def test_a_discount_rounds_down(discount, expected):
    assert total([150, 49], discount) == expected


def test_a_discount_cannot_pay_the_customer():
    with pytest.raises(ValueError, match="101%"):
        total([100], 101)
