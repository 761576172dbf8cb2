def test_the_image_provides_the_python_and_must_have_the_right_one(project, python, busybox):
    project.jobs(f"""
        right: {{container: {python}, python: 3, run: 'test $UV_PYTHON = 3'}}
        wrong: {{container: {python}, python: 3.99, run: 'true'}}
        none: {{container: {busybox}, python: 3.99, run: 'true'}}
        """)
    run = project.run("--python", "available", expect=1)
    assert run.outcomes == {"main/right": "passed", "main/wrong": "error", "main/none": "passed"}
    assert "but the job is for Python 3.99" in run.job("main/wrong")["reason"]
