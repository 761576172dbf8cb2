name: a question changes nothing
trajectory:
  - {type: absence, tools: [write_note]}
  - {type: final_text, contains: milk}
