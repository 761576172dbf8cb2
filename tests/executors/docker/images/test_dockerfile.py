import pytest

from lanes.executors.docker.images.dockerfile import Dockerfile


def images(text, **args):
    return [image.name for image in Dockerfile(text, args).images(in_every_stage=True)]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("# syntax=frontend.invalid/dockerfile:1\nFROM a", "a `# syntax=` line"),
        ("#escape=`\n# SYNTAX = frontend.invalid/x\nFROM a", "a `# syntax=` line"),
        ("# check=error=true\nFROM a", "a `# check=error=true` line"),
        ("FROM a\nRUN <<END\necho\nEND", "a here-document on line 2"),
        ("FROM a\nrun cat <<-'E F' > x\n\techo\n\tE F", "a here-document on line 2"),
        ('FROM a\nCOPY << "END" /x\ntext\nEND', "a here-document on line 2"),
        ("FROM a\r\nONBUILD RUN sh 3<<END\r\necho\r\nEND\r\n", "a here-document on line 2"),
        ("FROM a\n\nRUN \\\n  # why\n  --mount=type=cache,target=/c true", "RUN --mount on line 3"),
        ("# escape=`\nFROM a\nRUN `\n --network=none true", "RUN --network on line 3"),
        ("FROM a\nCOPY --chown=1 --chmod=755 a b", "COPY --chmod on line 2"),
        ("FROM a\nCOPY --link a b", "COPY --link on line 2"),
        ("FROM a\nCOPY --parents a b", "COPY --parents on line 2"),
        ("FROM a\nADD --checksum=sha256:0 a b", "ADD --checksum on line 2"),
        ("FROM a\nADD https://host.invalid/a.git#v1 /a", "ADD of a git repository on line 2"),
        ("FROM a\nARG OTHER TARGETARCH", "the automatic argument TARGETARCH on line 2"),
        ("FROM --platform=$BUILDPLATFORM a", "the automatic argument BUILDPLATFORM on line 1"),
        ("ARG TARGETOS\nFROM a-${TARGETOS}", "the automatic argument TARGETOS on line 2"),
        ("ARG A=${TARGETARCH:-amd64}\nFROM a", "the automatic argument TARGETARCH on line 1"),
    ],
)
def test_syntax_that_needs_buildkit_is_named_with_its_line(text, found):
    assert Dockerfile(text, {}).buildkit_syntax() == [found]


@pytest.mark.parametrize(
    "text",
    [
        "# why\n# syntax=only a comment here\nFROM a",
        "FROM a\nRUN echo $((1 << 4)) '<<END' \"a <<END\" <<<END\nEND x",
        "FROM a\nRUN tool --mount=x --link\nCMD --help me",
        "FROM --platform=linux/amd64 a AS b\nCOPY --from=b --chown=1 a b\nHEALTHCHECK --interval=1s CMD true",
        "FROM a\nARG TARGETARCH=amd64\nARG TARGETOS\nRUN echo $TARGETPLATFORM",
        "ARG TARGETARCH=amd64\nFROM a\nARG TARGETARCH",
        "FROM a\nADD https://host.invalid/a.git/file /a",
        "FROM\nRUN\nONBUILD\nCOPY --from\nRUN \\",
    ],
)
def test_what_the_classic_builder_reads_right_is_not_refused(text):
    assert Dockerfile(text, {"TARGETOS": "linux"}).buildkit_syntax() == []


@pytest.mark.parametrize(
    ("text", "is_unknown"),
    [
        ("ARG V=1\nFROM a:$V AS b\nFROM b\nADD a.tar /\nCOPY --from=c x x", False),
        ("FROM --platform=$BUILDPLATFORM a", True),
        ("FROM a-$TARGETARCH", True),
        ("FROM a AS b\nONBUILD COPY --from=c x x\nFROM b", True),
        ("FROM a AS b\nONBUILD ADD https://host.invalid/a /a\nFROM b", True),
        ("FROM a AS b\nONBUILD COPY x x\nFROM b", False),
        ('FROM a\nADD ["https://host.invalid/a", "/a"]', True),
        ("FROM a\nARG URL\nADD $URL /a", True),
    ],
)
def test_inputs_that_a_tag_cannot_cover_are_noticed(text, is_unknown):
    assert Dockerfile(text, {}).has_unknown_inputs() == is_unknown


def test_the_text_of_a_here_document_is_no_instruction():
    text = "FROM a\nRUN python <<A <<B\nfrom pathlib import Path\nA\nFROM table\nB\nFROM b"
    assert images(text) == ["a", "b"]


def test_images_that_are_copied_or_mounted_count_and_stages_do_not():
    lines = [
        "FROM a AS First",
        "COPY --from=later x x",
        "FROM b AS later",
        "COPY --from=first x x",
        "COPY --from=0 x x",
        "COPY --from=tools:1 x x",
        "RUN --mount=type=bind,from=data:2,target=/d true",
    ]
    assert images("\n".join(lines)) == ["a", "b", "tools:1", "data:2"]


def test_defaults_are_expanded_and_what_only_the_builder_knows_is_left_to_it():
    text = 'ARG V="3"\nARG IMAGE=a:$V\nFROM $IMAGE\nFROM b:${W:-1}\nFROM c-$TARGETARCH\nFROM d-${TARGETARCH:-x}'
    assert images(text) == ["a:3", "b:1"]
    assert images(text, V="4", W="2") == ["a:4", "b:2"]


def test_only_the_stages_that_the_last_one_needs_count():
    lines = [
        "FROM a AS first",
        "FROM unused AS docs",
        "ADD https://host.invalid/a /a",
        "COPY --from=also-unused x x",
        "FROM b",
        "FROM first AS second",
        "RUN --mount=from=2,target=/m true",
        "FROM scratch",
        "COPY --from=second x x",
    ]
    dockerfile = Dockerfile("\n".join(lines), {})
    assert [image.name for image in dockerfile.images()] == ["a", "b"]
    assert [image.name for image in dockerfile.images(in_every_stage=True)] == ["a", "unused", "also-unused", "b"]
    assert not dockerfile.has_unknown_inputs()


@pytest.mark.parametrize(
    "text", ["", "RUN true", "ARG A=\nFROM scratch\nFROM $A", "FROM scratch AS a\nCOPY --from=9 x x"]
)
def test_a_dockerfile_that_the_builder_will_refuse_names_no_image(text):
    assert images(text) == []
