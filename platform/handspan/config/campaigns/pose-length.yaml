# What steadies predictions? Every variant sees 16 pictures a step. From "lazy, coarse" on, each builds on that one.
recipe: scat-plain
objective: accel_mm
variants:
  neither: {model.loss: {pose_length: 0, coarse: 0}}
  paper's form: {model.loss: {pose_length: 10, pose_length_form: absolute, pose_length_every: 1, coarse: 0}}
  absolute 1e7: {model.loss: {pose_length: 1e7, pose_length_form: absolute, pose_length_every: 1, coarse: 0}}
  relative 20: {model.loss: {pose_length: 20, pose_length_every: 1, coarse: 0}}
  coarse: {model.loss.pose_length: 0}
  lazy, coarse: {}
  distance: {model.loss.form_3d: distance}
  two augmentations:
    model.loss: {form_3d: distance, consistency: 200000, consistency_ramp: 1}
    data.augment.views: 2
    train.batch_size: 8
  two frames:
    model.loss: {form_3d: distance, consistency: 500000, consistency_ramp: 1}
    data.augment.frames: 2
    train.batch_size: 8
published:
  title: acceleration error on HO-3D / MHP
  values: {neither: 6.78 / 11.11, paper's form: 4.40 / 7.71}
