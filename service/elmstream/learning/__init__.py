"""Internal. The mathematics: hidden layers, RBM, readout, quality. Arrays in, arrays out."""
