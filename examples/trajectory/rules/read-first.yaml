name: it reads a note before it overwrites it
trajectory:
  - {type: order, tools: [read_note, write_note]}
  - {type: args_contain, tool: write_note, args: {text: milk}, match: partial, calls: all}
  - {type: count, tool: write_note, max: 1}
