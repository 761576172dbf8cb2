reporters: [csv]
publish: {to: "sqlite://out/runs.db"}

lanes:
  main:
    jobs:
      scripts:
        run: [sh, "t/*.sh"]
        suite: tap
        workers: 2
        retries: 1
