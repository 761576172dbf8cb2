name: write_note changes only its own note
assert:
  tool: write_note
  args: {name: plans, text: Paint the fence.}
  expect:
    not_error: true
    file_contains: {"{{fixture}}/plans": fence}
    file_unchanged: ["{{fixture}}/shopping"]
