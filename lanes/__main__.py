from lanes.cli import console

console()
