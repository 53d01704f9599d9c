# The paper's table of mask rates, at small scale.
recipe: scat-plain
set: {data.val_occluded: true}
variants:
  0%: {model.mask_rate: 0}
  10%: {model.mask_rate: 0.1}
  20%: {model.mask_rate: 0.2}
  30%: {model.mask_rate: 0.3}
  40%: {model.mask_rate: 0.4}
  50%: {model.mask_rate: 0.5}
published:
  title: HO-3D error (mm)
  values: {0%: 13.6, 10%: 12.2, 20%: 12.9, 30%: 13.7, 40%: 16.2, 50%: 23.4}
