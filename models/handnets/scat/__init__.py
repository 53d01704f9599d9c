"""SCAT: Gao et al., "Stride Consistency with Auto-regressive regressor and Transformer", ICCVW 2021."""
