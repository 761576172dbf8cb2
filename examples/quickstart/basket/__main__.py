"""usage: basket.pyz DISCOUNT CENTS..."""

import sys

from prices import total

discount, *cents = map(int, sys.argv[1:])
print(total(cents, discount))
