def test_the_tests_are_counted_if_the_attempt_fails_after_writing_their_report(project):
    test = "import os\ndef test_it(): os.mkdir(os.environ['LANES_JOB_DIR'] + '/suite.json')\n"
    project.write("test_it.py", test)
    project.jobs("unit: {run: [pytest], suite: pytest}")
    job = project.run(expect=1).job("main/unit")
    assert (job["outcome"], job["tests"]["passed"]) == ("error", 1)
