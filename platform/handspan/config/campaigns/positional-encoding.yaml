# SCAT with and without its positional encoding, at small scale.
recipe: scat-plain
variants:
  with: {model.positional_encoding: true}
  without: {model.positional_encoding: false}
published:
  title: FreiHAND error (mm)
  values: {with: 6.9, without: 15.5}
