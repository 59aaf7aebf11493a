# 2 recipes x 3 seeds x 4 epochs. Each run's best epoch on val goes on to test.
#   python train.py
#   gridrank run grid.yaml
#   gridrank leaderboard test --paper --percent --emit latex=results/table.tex
#   gridrank leaderboard --emit pdf=results/figure.pdf
store: results
batch_size: 80
predictor:
  _target_: gridrank.predictors.TorchModule
  module: {_target_: shapes.network}
  labels: [cross, disc, frame, triangle]
models:
  narrow:
    checkpoints: data/runs/narrow/seed_{seed}/epoch_{step}.pt
    predictor: {module: {width: 6}}
  wide:
    checkpoints: data/runs/wide/seed_{seed}/epoch_{step}.pt
    predictor: {module: {width: 12}}
suites:
  val:
    task: classification
    ground_truth: data/val
  test:
    task: classification
    ground_truth: data/test
    transforms:
      noise: {_target_: shapes.noise}
      blur: {_target_: shapes.blur}
      haze: {_target_: shapes.haze}
select: {suite: val, over: step}
replicates: seed
reference: narrow
