# Four shards, merged and held to a committed baseline. The runners have gradcheck on the PATH.
stages: [check, report]

check:
  stage: check
  parallel: 4
  script:
    - gradcheck run specs/ --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --json "shard-$CI_NODE_INDEX.json"
  artifacts:
    when: always
    paths: [shard-*.json]

report:
  stage: report
  when: always
  script:
    - >-
      gradcheck report shard-*.json --baseline baseline.json
      --json report.json --html report.html --junit report.xml
  artifacts:
    when: always
    paths: [report.json, report.html]
    reports:
      junit: report.xml
