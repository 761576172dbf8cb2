"""Text that means something to a CI server, a shell, Kotlin, Markdown or HTML."""

import random

PIECES = [
    *"|'[]%$\"\\`*_#<>&,: \t\n\r\x00\x07\x1b\x7f\x85\u2028\u200bé😀a1",
    *("::", "${{ github.token }}", "%0A", "%env.HOME%", "$HOME", "|n", "|0x0041", "```", "\\|", "@octocat", ":tada:"),
    *("<img src=x>", "</details>", "[link](http://example.com)", "__init__", "www.example.com"),
    *("\n::error::forged", "##[error]forged", "##teamcity[buildProblem description='forged']"),
]


def awkward_texts(number, seed=7):
    chance = random.Random(seed)
    return [*PIECES, *("".join(chance.choices(PIECES, k=chance.randint(2, 8))) for _ in range(number))]
