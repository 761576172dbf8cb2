from tests.merge.made_up_runs import parts  # noqa: F401
