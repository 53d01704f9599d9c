# The ResNet row of heads-by-backbone, at small scale.
recipe: scat-plain
variants:
  2 heads: {model.heads: 2}
  4 heads: {model.heads: 4}
  8 heads: {model.heads: 8}
published:
  title: FreiHAND error (mm)
  values: {2 heads: 22.4, 4 heads: 14.3, 8 heads: 6.9}
