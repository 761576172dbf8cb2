def test_a_single_trial_gets_the_terminal(project, terminal):
    project.jobs("""ask: {run: 'read -p "name? " name; echo "hello $name"', repeat: 5}""")
    window = terminal("run", "--repeat", "1")
    window.answer("name? ", "world\n")
    assert window.wait(0).job("main/ask")["trials"]["passed"] == 1
    assert window.text.count("hello world") == 1
