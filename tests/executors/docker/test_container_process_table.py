from lanes.executors.docker.container_process_table import ProcessStat


def test_a_process_name_may_look_like_the_rest_of_the_line():
    numbers = "7 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 105265 0 0 0 0 0 0 0 0 0 0 0 16384 0"
    process = ProcessStat.parse(f"12 (a) R (b) S {numbers}")
    assert (process.identity, process.name, process.state, process.parent) == ((12, 105265), "a) R (b", "S", 7)
    assert (process.handles("TERM"), process.handles("URG")) == (True, False)
