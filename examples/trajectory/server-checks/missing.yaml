name: read_note refuses a note that does not exist
assert:
  tool: read_note
  args: {name: plans}
  expect: {is_error: true, contains: no such note}
