from tests.executors.docker.helpers import left_by
from tests.support import wait_until


def test_parallel_trials_have_their_own_containers_and_services_but_one_cache(project, api, busybox):
    service = f"{{image: '{busybox}', command: 'hostname > index.html; httpd -f -p 8080', ready: {{tcp: 8080}}}}"
    project.jobs(
        f"""
        apart:
          container: "{busybox}"
          repeat: 3
          services: {{web: {service}}}
          run: mkdir /tmp/mark; echo $LANES_TRIAL; wget -Y off -qO- http://web:8080; sleep $LANES_TRIAL
        counts:
          container: "{busybox}"
          repeat: 2
          caches: /cache
          run: echo $LANES_TRIAL >> /cache/seen; echo $(cat /cache/seen)
        """
    )
    try:
        run = project.run("-j", "4", expect=0)
    finally:
        project.lanes("caches", "clear", "main/counts", expect=0)
    logs = [(run.folder / trial["dir"] / "output.log").read_text() for trial in run.job("main/apart")["trial_results"]]
    assert [log.split()[0] for log in logs] == ["1", "2", "3"]
    assert len({log.split()[1] for log in logs}) == 3
    assert (run.folder / "jobs/main-counts/trials/2/output.log").read_text() == "1 2\n"
    assert left_by(api, run.result["id"]) == []


def test_no_trial_leaves_a_container_when_lanes_is_killed(project, api, busybox):
    project.jobs(f"box: {{container: '{busybox}', repeat: 4, cache: true, run: 'echo up; sleep 60'}}")
    run = project.start("run", "-j", "2", "--out", "out")
    wait_until(lambda: sum("up" in log.read_text() for log in run.folder.glob("jobs/*/trials/*/output.log")) == 2)
    run.process.kill()
    run.wait_for_guardian()
    assert run.job("main/box")["trials"] == {"total": 2, "passed": 0, "inconclusive": 2}
    assert left_by(api, run.result["id"]) == []


def test_a_trial_of_a_cached_job_does_not_find_the_container_that_the_one_before_has_leaked(project, api, busybox):
    label = "lanes.run=$LANES_RUN_ID"
    leak = f'test -z "$(docker ps -q -f label={label})"; docker run -d --label {label} {busybox} sleep 600'
    project.jobs(f"leaky: {{repeat: 2, cache: true, run: '{leak}'}}")
    assert left_by(api, project.run(expect=0).result["id"]) == []
