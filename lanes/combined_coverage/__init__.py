"""Collects the coverage.py data of jobs, combines it, and applies coverage thresholds.

In a job's slot, `job_coverage` installs the hook of `lanes.injected.coverage_hook`, reads its reports, and leaves a
`record` in the job's folder. Two things are judged from those records:

- `session_thresholds`: a threshold in a job's own commands, when workers or shards divide the job's tests.
- `run_total`: the total of a run or a merge, for the `coverage` key. Only this needs coverage.py beside Lanes.
"""
