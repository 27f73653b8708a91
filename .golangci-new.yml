# What new and changed lines must pass besides .golangci.yml. A line is new if git finds it changed since just before
# the commit that added this file, so renaming the file would forgive every line written until then.
version: "2"

run:
  build-tags: [system, manual]

linters:
  default: none
  enable: [lll]
  settings:
    lll:
      line-length: 120
      tab-width: 4

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
