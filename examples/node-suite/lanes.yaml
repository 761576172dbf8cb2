suites:
  node:
    files: "test/**/*.test.mjs"
    split: {slow: "test/slow/*", main: rest}

defaults:
  suite: node
  run: [node, --test, --test-reporter=./junit-reporter.mjs, "${{ tests }}"]

lanes:
  main:
    jobs:
      unit: {workers: 2}
  slow:
    jobs:
      unit: {timeout: 10m}
