name: a real server's reply is read by JSON path
assert:
  tool: convert_time
  args: {source_timezone: UTC, target_timezone: Asia/Kolkata, time: 06:00}
  expect:
    not_error: true
    json_path: {$.target.timezone: Asia/Kolkata}
    matches_regex: 'T11:30:00\+05:30'
