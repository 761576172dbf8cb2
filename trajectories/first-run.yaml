# The agent has only the README and a small project. If it cannot get from there to a run, the README has a hole.
name: the README takes a newcomer to a first run
trajectory:
  - {type: args_contain, tool: Bash, args: {command: '\blanes (-C \S+ )?run\b'}, match: regex}
  - {type: count, max: 25}
  - {type: final_text, contains: GREEN}
