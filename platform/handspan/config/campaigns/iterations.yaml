# SCAT's coarse pose against its fine one. With no iterations the result is the coarse pose.
recipe: scat-plain
variants:
  coarse only: {model.iterations: 0}
  1 iteration: {model.iterations: 1}
  3 iterations: {model.iterations: 3}
published:
  title: AUC on Dexter+Object / STB / RHD
  values: {coarse only: 0.892 / 0.977 / 0.915, 3 iterations: 0.951 / 0.994 / 0.954}
