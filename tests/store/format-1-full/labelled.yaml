slug: labelled
version: 2
name: Scored by another evaluator
protocol:
  task: semantic
  split: test
  data:
    kind: external
    label: Their data
    manifestSha256: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  conditions:
  - name: day
    sampleCount: 5
  - name: night
    sampleCount: 5
  metrics:
  - key: mIoU
    direction: max
    headline: true
  aggregation: equal-mean-of-conditions
  evaluator:
    package: their-evaluator
