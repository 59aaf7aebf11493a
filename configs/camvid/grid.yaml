# Rank folders of predicted label maps on CamVid, by day and at dusk.
#
# The two lists name 20 frames of each test sequence.
# Put CamVid's 11-class frames in data/, or name their folder with vars.data=DIR:
#   data/day/labels/Seq05VD_f00000.png    data/day/baseline_predictions/Seq05VD_f00000.png
#   data/dusk/labels/0001TP_008550.png    data/dusk/baseline_predictions/0001TP_008550.png
store: results
vars:
  data: data
suites:
  camvid:
    task: semantic
    ground_truth: ${vars.data}/*/labels
    options:
      classes: [sky, building, pole, road, pavement, tree, sign_symbol, fence, car, pedestrian, bicyclist]
      ignore_label: 11
      background: null
    splits: {day: day.txt, dusk: dusk.txt}
    predictions:
      baseline: ${vars.data}/*/baseline_predictions
