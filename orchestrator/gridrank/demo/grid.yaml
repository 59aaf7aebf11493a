# A gridrank grid: every checkpoint runs on every suite. The data here is synthetic.
# Run it with `gridrank run grid.yaml`. Relative paths start at this file's folder.

# Predictions, scores and leaderboards go here. A rerun does only what is missing.
store: results

# Each {name} matches like *, and gives the model a tag: here its recipe and its seed.
checkpoints: checkpoints/{recipe}/seed_{seed}.json

# Models that differ only in their seed share a row of the board.
replicates: seed

# Built as Detector(checkpoint=..., device=..., min_score=0.0), from detector.py beside this file.
# Try a sweep: gridrank run grid.yaml -m predictor.min_score=0.0,0.3
predictor:
  _target_: detector.Detector
  min_score: 0.0

suites:
  weather:
    task: bbox
    ground_truth: truth.json        # COCO format
    images: images
    manifest: weather.csv           # columns: key (an image id), then one for each axis
    condition_axis: weather         # or list the samples: `splits: {day: day.txt, night: night.txt}`

    # If you have COCO result files already, drop `checkpoints`, `predictor` and `images`:
    # predictions: predictions/*.json

# On a cluster, add `executor=slurm` or `executor=ray` to the command.
