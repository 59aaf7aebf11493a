# A suite in Visin's format. `gridrank suites manifest` gives the digest of other split lists.
slug: five-weathers
version: 1
name: Street scenes in five weathers
protocol:
  task: semantic
  split: test
  data:
    kind: external
    label: Synthetic street scenes
    manifestSha256: 60c477bb1501d61914c7f99a180afcd4462603e78108f8798f0a9d491ca6d763
  conditions:
    - {name: day_fair, sampleCount: 24}
    - {name: day_rain, sampleCount: 12}
    - {name: night_fair, sampleCount: 16}
    - {name: night_rain, sampleCount: 8}
    - {name: snow, sampleCount: 10}
  classes: [{id: vehicle}, {id: sign}, {id: human}]
  metrics:
    - {key: mIoU_foreground, direction: max, range: {min: 0, max: 1}, headline: true}
    - {key: mean_ap, direction: max, range: {min: 0, max: 1}}
  aggregation: equal-mean-of-conditions
  evaluator: {package: gridrank}
  settings:
    gridrank:
      task: semantic
      options:
        classes: [background, vehicle, sign, human]
        label_map: null
        ignore_label: 255
        background: 0
