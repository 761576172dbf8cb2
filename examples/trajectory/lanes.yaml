lanes:
  trajectory:
    jobs:
      server:
        assertions: {path: server-checks, server: "python3 notes_server.py {{fixture}}", fixture: notes}
      recorded:
        assertions: {path: rules, transcript: recorded.jsonl}

  evals:
    defaults:
      workspace: sandbox
      files: [notes]
      assertions: rules
      check: grep -q milk notes/shopping && grep -q eggs notes/shopping
      pass_rate: 0.8
      timeout: 5m
    jobs:
      simulated:
        opt_in: false
        repeat: 12
        agent:
          <<: &scenario
            skills: [skills/notes]
            mcp: {notes: {command: [python3, notes_server.py, notes]}}
            deny: [write, web]
            turns:
              - {prompt: Read me my shopping list., assertions: turn-rules}
              - {prompt: Add eggs to it.}
          vendor: claude
          bin: ./simulated_agent.py
      live:
        matrix: {vendor: [claude, codex]}
        repeat: 5
        budget: {tokens: 2000000}
        secrets: [ANTHROPIC_API_KEY, CODEX_API_KEY]
        agent:
          <<: *scenario
          vendor: ${{ matrix.vendor }}
        judge: {vendor: claude, rubric: The last answer says what was added to the note.}
