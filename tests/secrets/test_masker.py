import base64
import html
import json
import random
import shlex
from urllib.parse import quote, quote_plus, unquote
from xml.sax.saxutils import escape, quoteattr

import pytest

from lanes.secrets.masker import MIN_PREFILTER_BYTES, Masker

TOKEN = "tok_Zk3Jq8vXw2Lr7TnB5yHc"
AWKWARD = "p@ss w/ord+<&>\"'é?>>~"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n}\n-----END KEY-----\n"


def streamed(masker, pieces):
    stream = masker.stream()
    return b"".join(map(stream.feed, pieces)) + stream.flush()


@pytest.mark.parametrize(
    "encode",
    [
        str,
        quote,
        quote_plus,
        lambda value: quote(value, safe=""),
        lambda value: json.dumps(value)[1:-1],
        lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
        lambda value: json.dumps(value)[1:-1].replace("/", "\\/"),
        lambda value: json.dumps(json.dumps(value)[1:-1])[1:-1],
        lambda value: repr(value)[1:-1],
        lambda value: value.encode("unicode_escape").decode(),
        lambda value: json.dumps(value.encode("unicode_escape").decode())[1:-1],
        lambda value: shlex.quote(value + " ")[1:-2],
        lambda value: value.replace("'", "'\\''"),
        escape,
        html.escape,
        lambda value: quoteattr(value)[1:-1],
    ],
)
@pytest.mark.parametrize("value", [TOKEN, AWKWARD, KEY.strip()])
def test_every_escaped_form_is_masked(value, encode):
    assert Masker([value]).mask_text(f"a {encode(value)} b") == "a *** b"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("value", [TOKEN, AWKWARD, KEY])
def test_base64_is_masked_at_every_alignment_and_line_break(value, encode):
    masker = Masker([value])
    for before in range(60):
        encoded = encode(b"x" * before + value.encode() + b":y")
        for data in (encoded, encoded.replace(b"\n", b"\r\n")):
            head, tail = masker.mask(data).split(b"***")
            assert len(b"".join(head.split())) <= before * 4 / 3 + 1
            assert len(tail.strip()) <= 10
            assert streamed(masker, data.splitlines(keepends=True)) == head + b"***" + tail


@pytest.mark.parametrize("code", [b"\x1b[01;31m\x1b[K", b"\x1b(B\x1b[m", b"\x1b[38;2;255;128;0m"])
@pytest.mark.parametrize("form", [TOKEN.encode(), base64.b64encode(TOKEN.encode())])
def test_colour_codes_inside_a_secret_do_not_hide_it(form, code):
    masker = Masker([TOKEN])
    for inside in (form[:4] + code + form[4:], code.join(bytes([byte]) for byte in form)):
        data, masked = (b"a %s%s%s b\n" % (code, middle, code) for middle in (inside, b"***"))
        assert masker.mask(b"." * MIN_PREFILTER_BYTES + data) == b"." * MIN_PREFILTER_BYTES + masked
        assert streamed(masker, (bytes([byte]) for byte in data)) == masked


def test_a_coloured_line_goes_out_as_soon_as_it_ends():
    line = b"\x1b[32mready " + base64.b64encode(TOKEN.encode())[:1] + b"\n\x1b[0m"
    assert Masker([TOKEN]).stream().feed(line) == line


def test_the_lines_of_a_key_are_masked_one_by_one_but_not_its_punctuation():
    indented = "".join(f"  {line}\r\n" for line in KEY.splitlines())
    assert Masker([KEY]).mask_text(indented).split() == [
        "-----BEGIN",
        "KEY-----",
        "***",
        "***",
        "}",
        "-----END",
        "KEY-----",
    ]
    assert Masker([KEY]).declared_lines == ["AQEFAASCBKcwggSjAgEAAoIB", "MIIEvQIBADANBgkqhkiG9w0B"]


def test_overlapping_secrets_leave_no_part_showing():
    assert Masker(["abcdefgh", "efghijkl", "cdef"]).mask(b"<abcdefghijkl>") == b"<***>"


def test_a_short_declared_secret_is_masked():
    assert Masker(["x7q"]).mask(b"x7q eDdx other") == b"*** *** other"


def test_a_value_that_is_not_utf_8_is_masked():
    assert Masker(["caf\udce9-secret"]).mask(b"a caf\xe9-secret") == b"a ***"
    assert Masker(["caf\udce9-secret"]).mask_text("\udcff caf\udce9-secret") == "\udcff ***"
    assert Masker(["caf\udce9-secret"]).clean("\udcff caf\udce9-secret") == "\\udcff ***"


def test_a_stream_gives_the_same_however_it_is_split():
    rng = random.Random(4)
    for _ in range(300):
        values = ["".join(rng.choices("ab/\n", k=rng.randint(1, 14))) for _ in range(3)]
        masker = Masker(values)
        words = [
            b"a",
            b"b",
            b" ",
            b"\n",
            *(value.encode() for value in values),
            base64.b64encode(values[0].encode()) + b" ",
        ]
        data = b"".join(rng.choices(words, k=30))
        cuts = sorted(rng.choices(range(len(data)), k=rng.choice([1, 5, 200])))
        masked = streamed(masker, [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)])
        assert masked == masker.mask(data), values
        assert not any(value.strip() and value.strip().encode() in masked for value in values)


def test_large_chunks_are_searched_as_well_as_small_ones():
    masker = Masker([TOKEN, AWKWARD])
    filler = b"collected 297 items\n" * 1000
    chunks = [filler, filler + TOKEN.encode(), filler, quote(AWKWARD).encode() + filler]
    assert streamed(masker, chunks) == filler * 2 + b"***" + filler + b"***" + filler


@pytest.mark.parametrize("copies", [1, 500])
def test_large_data_gets_the_masks_that_small_data_gets(copies):
    rng, filler = random.Random(5), b"," * MIN_PREFILTER_BYTES
    for _ in range(100 if copies == 1 else 10):
        values = ["".join(rng.choices("ab/&", k=rng.randint(1, 20))) for _ in range(rng.choice([1, 3, 20]))]
        width, ending = rng.choice([16, 17, 76]), rng.choice([b"\n", b"\r\n"])
        encoded = base64.b64encode(b"x" * rng.randrange(60) + values[0].encode())
        wrapped = ending.join(encoded[start : start + width] for start in range(0, len(encoded), width))
        plain = "".join(rng.choices([*values, "a", "b", values[0][1:]], k=3)).encode()
        masker = Masker(values[:1])
        masker.mask(filler)  # a later value must be found too
        for value in values[1:]:
            masker.add(value)
        for small in (wrapped + b",", plain + b","):
            assert masker.mask(filler + small * copies) == filler + masker.mask(small) * copies, values


def test_a_stream_holds_back_only_what_could_begin_a_secret():
    stream = Masker([TOKEN]).stream()
    assert stream.feed(b"one tok_Z") == b"one "
    assert stream.feed(b"ero\n") == b"tok_Zero\n"
    assert stream.feed(b"started\n") == b"started\n"  # the token in base64 starts with a d
    assert stream.feed(b"tok") + stream.flush() == b"tok"


def test_an_endless_run_of_a_secret_is_not_kept_in_memory():
    stream = Masker(["aaaaaaaa"]).stream()
    assert [stream.feed(b"a" * 100) for _ in range(3)] == [b"***", b"", b""]


@pytest.mark.parametrize("name", ["GITHUB_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "api_key", "TOKEN_FOR_CI"])
@pytest.mark.parametrize("value", [TOKEN, "/k3Jq8vXw2/Lr7TnB5yHc"])
def test_inherited_credentials_are_masked_but_not_declared(name, value):
    masker = Masker.for_environment({name: value}, [])
    assert (masker.mask_text(value), masker.declared) == ("***", ())


def test_the_password_in_an_inherited_url_is_masked():
    url = "https://me:Zk3Jq8vXw2@proxy.example/simple"
    assert Masker.for_environment({"PIP_INDEX_URL": url}, []).mask_text(url) == "https://me:***@proxy.example/simple"


def test_harmless_variables_leave_nothing_to_mask():
    environ = {
        "USE_TOKEN": "true",
        "TOKENIZERS_PARALLELISM": "not-at-all",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/key.json",
        "TOKEN_FILE": "secrets/token.txt",
        "SSH_AUTH_SOCK": "/nowhere/agent.1",
        "POSTGRES_PASSWORD": "postgres",
        "PWD": "/nowhere/project",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "BLANK": " \n",
    }
    assert not Masker.for_environment(environ, ["BLANK", "UNSET"])


@pytest.mark.parametrize(
    "url",
    [
        "https://%s@git.invalid/x",
        "https://%s:x-oauth-basic@git.invalid/x",
        "redis://:%s@cache.invalid",
        "jdbc:postgresql://db.invalid/app?user=app&password=%s",
    ],
)
def test_a_token_anywhere_in_an_inherited_url_is_masked(url):
    assert Masker.for_environment({"REPO": url % TOKEN}, []).mask_text(url % TOKEN) == url % "***"


@pytest.mark.parametrize("user", ["git", "contoso-engineering", "application_user_1", "first.last%40example.com"])
def test_an_accounts_name_in_a_url_is_not_masked(user):
    assert not Masker.for_environment({"REPO": f"https://{user}@git.invalid/x"}, [])


@pytest.mark.parametrize("declared", [["DB"], []])
@pytest.mark.parametrize("written", [quote(AWKWARD, safe=""), "p@ss-Zk3Jq8vXw2"])
def test_a_urls_password_is_masked_by_itself_and_decoded(declared, written):
    masker = Masker.for_environment({"DB": f"postgres://app:{written}@db.invalid/x"}, declared)
    assert masker.mask_text(f"{written} {unquote(written)}") == "*** ***"


@pytest.mark.parametrize("ellipsis", ["...", "…", "[27 chars]"])
@pytest.mark.parametrize("value", [TOKEN, "ab.Zk3Jq8vXw2.Lr7TnB5.yHc"])
def test_what_is_left_of_a_secret_beside_an_ellipsis_is_masked_wherever_it_was_cut(value, ellipsis):
    masker = Masker([value])
    for size in range(8, len(value)):
        pieces = [value[:size] + ellipsis, ellipsis + value[-size:], value[:size] + ellipsis + value[-size:]]
        for piece in (*pieces, f"{ellipsis}{value[-13:-3]}{ellipsis}"):
            data = f"<{piece}>".encode()
            masked = masker.mask(data)
            assert masked.replace(b".", b"").replace(b"*" * 6, b"***") == b"<***>", piece
            assert masker.mask(b"," * MIN_PREFILTER_BYTES + data) == b"," * MIN_PREFILTER_BYTES + masked
            assert streamed(masker, (bytes([byte]) for byte in data)) == masked


@pytest.mark.parametrize("start", ["postgres://", "sk-ant-api03-", "github_pat_", "eyJhbGciOiJIUzI1NiJ9."])
def test_the_start_that_many_secrets_share_is_not_a_piece_of_one(start):
    assert not Masker([start + TOKEN]).holds(f"such as {start}...".encode())


def test_a_name_that_ends_like_a_public_key_is_masked_and_so_is_the_password_of_a_sentry_dsn():
    public = "0f3a9c1e7b5d4f2a8c6e0b1d3f5a7c9e"
    environ = {"NON_PUBLIC_KEY": "first-Value1", "SENTRY_DSN": f"https://{public}:second-Value2@sentry.invalid/1"}
    masked = Masker.for_environment(environ, ()).mask_text(f"first-Value1 second-Value2 {public}")
    assert masked == f"*** *** {public}"


def test_the_token_that_ends_a_webhook_url_is_masked():
    secret, plain = "https://hooks.invalid/services/T01/B02/x9Kq2LmZ7pR4tV8wYb3N", "https://app.invalid/notifications"
    masker = Masker.for_environment({"SLACK_WEBHOOK_URL": secret, "WEBHOOK_URL": plain}, ())
    assert masker.mask_text(f"{secret} {plain}") == f"https://hooks.invalid/services/T01/B02/*** {plain}"


def test_a_masker_without_secrets_finds_none_in_large_data():
    assert not Masker().holds(b"x" * 2 * MIN_PREFILTER_BYTES)
