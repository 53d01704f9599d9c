# general-vit for a GPU: the same network, with larger batches and more new hands in each leg.
extends: general-vit
render: {rows: 1000000}
data:
  train: {fresh-renders: 0.82, ti1k: 0.045, letters: 0.045, digits: 0.06, faces: 0.02, panoramas: 0.01}
  val_rows: 1024
train: {steps: 16000, batch_size: 256, learning_rate: 1.5e-3, ema: 0.999, validate_every: 2000, checkpoint_every: 1000}
finder:
  train: {steps_factor: 0.5, precision: auto}
