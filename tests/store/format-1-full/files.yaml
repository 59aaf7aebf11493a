resamples: 20
suites:
  semantic:
    task: semantic
    ground_truth: labels
    options:
      classes:
      - sky
      - road
    splits: &id002
      day: day.txt
      night: night.txt
    predictions: maps
  whole:
    task: bbox
    ground_truth: coco.json
    images: images
    options: &id001
      box_units: normalized
      category_map: zero-based
    manifest: manifest.csv
    condition_axis: weather
    predictions: whole.json
  parts:
    task: bbox
    ground_truth: coco.json
    images: images
    options: *id001
    predictions: parts/{model}/{condition}.json
    splits: *id002
  overlapping:
    task: bbox
    ground_truth: coco.json
    images: images
    options: *id001
    predictions: parts/{model}/{condition}.json
    splits:
      day: day.txt
      even: even.txt
