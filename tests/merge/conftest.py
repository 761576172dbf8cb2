from tests.merge.made_up_runs import inputs  # noqa: F401
