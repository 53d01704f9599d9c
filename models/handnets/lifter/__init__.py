"""The lifter: 2D joints from heatmaps, lifted to 3D by a transformer that reads the picture at each of them."""
