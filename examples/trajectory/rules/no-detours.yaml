name: it uses the server, and says when it is done
trajectory:
  - {type: absence, tools: [Bash, Edit, Write]}
  - {type: status, status: ok, calls: all}
  - {type: final_text, contains: DONE}
