# One more leg for the built-in models' finder. The pose network of init_from stays as it is.
extends: general-vit
init_from: builtin-fast
model: null
finder:
  only: true
  data:
    train: {fresh-renders: 0.56, ti1k: 0.12, letters: 0.1, digits: 0.08, faces: 0.05, panoramas: 0.09}
    val_rows: 64
  train:
    steps: 2000
    steps_factor: 1
    precision: auto
    freeze: [backbone.net.conv_stem, backbone.net.bn1, backbone.net.blocks.0, backbone.net.blocks.1]
