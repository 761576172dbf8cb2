name: a real server's refusal is an error result
assert:
  tool: get_current_time
  args: {timezone: Middle/Earth}
  expect: {is_error: true, contains: Middle/Earth}
