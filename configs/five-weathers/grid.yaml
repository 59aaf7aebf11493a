# Three segmentation checkpoints on a pinned suite of five weathers.
#   python configs/five-weathers/make_data.py
#   gridrank run configs/five-weathers/grid.yaml
store: results
checkpoints: data/checkpoints/*.json
predictor: {_target_: nearest_colour.NearestColour}
suites:
  five-weathers:
    file: suite.yaml
    ground_truth: data/labels
    images: data/images
    splits:
      day_fair: data/day_fair.txt
      day_rain: data/day_rain.txt
      night_fair: data/night_fair.txt
      night_rain: data/night_rain.txt
      snow: data/snow.txt
