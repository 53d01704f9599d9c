# Does the pose-length term steady predictions? Every variant sees the same number of pictures.
recipe: scat-small
objective: accel_mm
set:
  model.loss: {pose_length: 0, pose_length_form: relative, pose_length_every: 1, coarse: 0, consistency: 0}
  data.augment.views: 1
  train.batch_size: 16
variants:
  neither: {}
  paper's form: {model.loss.pose_length: 10, model.loss.pose_length_form: absolute}
  absolute, weight 1e7: {model.loss.pose_length: 1e7, model.loss.pose_length_form: absolute}
  relative, weight 2: {model.loss.pose_length: 2}
  relative, weight 20: {model.loss.pose_length: 20}
  relative, weight 2, lazy: {model.loss.pose_length: 2, model.loss.pose_length_every: 4}
  coarse supervised: {model.loss.coarse: 30000}
  relative, weight 2, coarse supervised: {model.loss.pose_length: 2, model.loss.coarse: 30000}
  consistency: {model.loss.consistency: 100000, data.augment.views: 2, train.batch_size: 8}
published:
  title: acceleration error on HO-3D / MHP
  values: {neither: 6.78 / 11.11, paper's form: 4.40 / 7.71}
