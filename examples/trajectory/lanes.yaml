lanes:
  trajectory:
    jobs:
      server:
        assertions: {path: server-checks, server: "python3 notes_server.py {{fixture}}", fixture: notes}
      recorded:
        assertions: {path: rules, transcript: recorded.jsonl}
      agent:
        agent:
          vendor: claude
          prompt: Add eggs to the note "shopping". End with the word DONE.
          args: [--mcp-config, mcp.json, --allowedTools, mcp__notes]
        assertions: rules
        workspace: sandbox
        files: [mcp.json, notes_server.py, "notes/*"]
        secrets: [ANTHROPIC_API_KEY]
        check: grep -q milk notes/shopping && grep -q eggs notes/shopping
        timeout: 5m
