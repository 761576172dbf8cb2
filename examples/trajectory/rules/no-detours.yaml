name: it uses the server, and says when it is done
trajectory:
  - {type: absence, tools: [shell, write]}
  - {type: status, status: ok, calls: all}
  - {type: final_text, contains: DONE}
