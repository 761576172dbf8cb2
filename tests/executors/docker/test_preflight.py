import pytest


def test_all_problems_are_named_before_any_job_starts(project, tmp_path):
    project.write("top/Dockerfile", "FROM scratch\n")
    project.jobs(
        """
        host: {run: touch ran}
        no-dockerfile: {run: "true", container: {build: absent}}
        no-base: {run: "true", container: {build: {context: top, base: top}}}
        names: {run: "true", services: {"my db": x, a-b: x, a_b: x}}
        secret: {run: "true", container: x, secrets: [{name: a.key, if_missing: run}]}
        """
    )
    output = project.run(env={"DOCKER_HOST": f"unix://{tmp_path}/absent"}, expect=2).output
    for words in ("absent/Dockerfile cannot be read", "ARG BASE", "'my db' cannot be a host name", "$A_B_HOST"):
        assert words in output
    assert "a.key would be on a command line" in output
    assert output.count("Docker is not reachable") == 1
    assert "No such file or directory. Start Docker" in output
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    ("service", "message"),
    [
        ("{}", "either 'image' or 'build'"),
        ("{image: x, ports: {a: 70000}}", "70000 is not a port"),
        ("{image: x, ready: {http: /health}}", "such as 8080/health"),
        ("{image: x, ready: {http: 'https://localhost:1/'}}", "such as 8080/health"),
    ],
)
def test_a_bad_service_is_refused_with_its_line(project, service, message):
    project.jobs(f"job: {{run: 'true', services: {{db: {service}}}}}")
    output = project.lanes("plan", expect=2).output
    assert "lanes.yaml:4" in output
    assert message in output
