# Training in bfloat16 against float32.
recipe: scat-plain
variants:
  bf16: {train.precision: bf16}
  fp32: {train.precision: fp32}
