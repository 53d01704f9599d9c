# What each part of general-small is worth, in short runs. docs/train/general.md has the datasets to ingest first.
recipe: general-small
seeds: 1
set:
  finder: null
  data.train: {few: 0.7, yolo-hands: 0.3}
  data.val: mhp-val
  data.watch: rhd
  train: {steps: 500, batch_size: 32}
variants:
  everything: {}
  no real photos: {data.train: few}
  no upright crops: {model.upright: false}
  no shading: {data.train: {few-shading: 0.7, yolo-hands: 0.3}}
  no texture: {data.train: {few-texture: 0.7, yolo-hands: 0.3}}
  no clutter: {data.train: {few-clutter: 0.7, yolo-hands: 0.3}}
  no clothes or objects: {data.train: {few-clothes-objects: 0.7, yolo-hands: 0.3}}
  no backdrops, things or restyling: {data.augment: {backdrop: 0, things: 0, restyle: 0}}
  no guessed sides: {model.loss.guessed_side: 0}
