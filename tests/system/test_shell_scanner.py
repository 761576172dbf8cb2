"""The scanner finds the assignments that bash performs, and no text that only looks like one."""

import random
import subprocess

import pytest

from lanes.errors import JobError
from lanes.system.pythonpath import keep_entries
from lanes.system.shell_scanner import simple_commands

# Each of these prints the value that it assigns. The entries belong where the @ is.
ASSIGNMENTS = [
    "PYTHONPATH=@:src printenv PYTHONPATH",
    'true && A="b c" D=$(echo e f) PYTHONPATH=@:"src" printenv PYTHONPATH',
    "A=b \\\n  PYTHONPATH=@:src \\\n  printenv PYTHONPATH",
    "2>/dev/null PYTHONPATH=@:src printenv PYTHONPATH",
    "(export A=b PYTHONPATH=@:src; printenv PYTHONPATH)",
    "(declare -rx PYTHONPATH=@:src; printenv PYTHONPATH)",
    "if PYTHONPATH=@:src printenv PYTHONPATH; then :; fi",
    "case a in a) PYTHONPATH=@:src printenv PYTHONPATH;; esac",
    "f() { PYTHONPATH=@:src printenv PYTHONPATH; }; f",
    "function g { PYTHONPATH=@:src printenv PYTHONPATH; }; g",
    "nice /usr/bin/env -u HOME A=b PYTHONPATH=@:src printenv PYTHONPATH",
    'echo "$(PYTHONPATH=@:src printenv "PYTHONPATH")"',
    "echo `PYTHONPATH=@:src printenv PYTHONPATH`",
    "cat <(PYTHONPATH=@:src printenv PYTHONPATH)",
    "sh -ec 'PYTHONPATH=@:src printenv PYTHONPATH'",
    'bash -o pipefail -c "cd . && PYTHONPATH=@:src printenv PYTHONPATH"',
    "bash <<'END'\nPYTHONPATH=@:src printenv PYTHONPATH\nEND",
    "cat <<END >/dev/null; PYTHONPATH=@:src printenv PYTHONPATH\nit's text\nEND",
    "words=(\n  -q  # don't be loud\n)\nPYTHONPATH=@:src printenv PYTHONPATH",
    "words=(env PYTHONPATH=@:src printenv PYTHONPATH); ${words[*]}",
    'env "PYTHONPATH=@:$PWD/src" printenv PYTHONPATH',
    "(export 'PYTHONPATH=@'; printenv PYTHONPATH)",
    "env A=1 timeout 60 env PYTHONPATH=@:src printenv PYTHONPATH",
    "bash -c 'cd .; PYTHONPATH=@:src printenv '\"PYTHONPATH\"",
    "timeout 60 bash -eo pipefail <<END\nPYTHONPATH=@:src printenv PYTHONPATH\nEND",
    "((cd .; PYTHONPATH=@:src printenv PYTHONPATH) || true)",
    "PYTHONPATH=@ printenv PYTHONPATH",
    "PYTHONPATH=@'' printenv PYTHONPATH",
]
# None of these assigns the variable.
LOOKALIKES = [
    "echo PYTHONPATH=text",
    "echo env PYTHONPATH=text",
    "echo 'a; PYTHONPATH=text'",
    'echo "it\'s \\"; PYTHONPATH=text"',
    "echo $'it\\'s; PYTHONPATH=text'",
    'echo ${UNSET:-a; PYTHONPATH=text} "${UNSET:-"; PYTHONPATH=text"}"',
    "echo a\\; PYTHONPATH=text",
    "echo a#b; MYPYTHONPATH=text printenv MYPYTHONPATH",
    "true # it's a comment; PYTHONPATH=text",
    "echo $((1 << 2)) PYTHONPATH=text; (( 1 << 2 ))",
    "cat <<END\nPYTHONPATH=text\n END\nit's\nEND",
    'cat <<-"END"\n\tPYTHONPATH=text\n\tEND',
    "cat <<A - <<B\nPYTHONPATH=one\nA\nPYTHONPATH=two\nB",
    "bash <(echo cat) <<END\nPYTHONPATH=text\nEND",
    "bash -e /dev/null <<END\nPYTHONPATH=text\nEND",
    "echo $(((1 << 2) + (2 * (3 + 4))))",
    "cat <<< PYTHONPATH=text",
    "env A=b printf '%s\\n' PYTHONPATH=text",
    "sh -c 'echo \"$0\"' 'PYTHONPATH=text'",
    'words=(PYTHONPATH=text b); echo "${words[0]}"',
]


def without_entries(text):
    return text.replace("@:", "").replace("@", "")


def output_of(script):
    return subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("expected", ASSIGNMENTS + LOOKALIKES)
def test_only_an_assignment_gets_the_entries(expected):
    assert keep_entries(without_entries(expected), "@") == expected


@pytest.mark.parametrize("seed", range(10))
def test_bash_gives_every_assigned_value_the_entries_and_prints_all_other_text_unchanged(seed):
    pieces = random.Random(seed).choices(ASSIGNMENTS + LOOKALIKES, k=15)
    script = without_entries("\n".join(pieces))

    before = output_of(script)
    after = output_of(keep_entries(script, "@"))

    assert without_entries(after) == before
    assert after.count("@") == sum(piece in ASSIGNMENTS for piece in pieces)


@pytest.mark.parametrize(
    "expected",
    [
        ["uv", "run", "env", "PYTHONPATH=@:src", "pytest", "PYTHONPATH=text"],
        ["make", "test", "PYTHONPATH=@:src"],
        ["sh", "-ec", "PYTHONPATH=@:src pytest", "PYTHONPATH=text"],
        ["pytest", "-c", "PYTHONPATH=text"],
    ],
)
def test_an_argument_list_changes_only_where_it_assigns(expected):
    assert keep_entries(list(map(without_entries, expected)), "@") == expected


def test_entries_with_quotes_and_spaces_stay_text():
    entries = "/it's a $(folder)"
    show = "printenv PYTHONPATH"
    script = f"""PYTHONPATH=a {show}; env "PYTHONPATH=b" {show}; sh -c 'PYTHONPATH=c {show}'"""
    assert output_of(keep_entries(script, entries)) == f"{entries}:a\n{entries}:b\nc\n"


def test_any_text_is_scanned_and_each_word_is_where_it_says():
    generator = random.Random(0)
    for _ in range(3000):
        script = "".join(generator.choices([*"a \n'\"`\\$(){}<>;&|#-1", "<<", "$(", "${"], k=12))
        for command in simple_commands(script):
            assert all(script.startswith(word.text, word.start) for word in command.words), script


def test_endless_nesting_is_a_clear_error():
    with pytest.raises(JobError, match="too deeply"):
        keep_entries("PYTHONPATH=src " + "$( " * 5000, "@")
