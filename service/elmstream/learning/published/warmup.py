"""A published algorithm's refit: its scaler, layer, λ and readout from the warm-up rows."""

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.arrays import decay
from elmstream.learning.block import Block
from elmstream.learning.elm.forgetting import Forgetting
from elmstream.learning.elm.least_squares import RecursiveLeastSquares
from elmstream.learning.elm.network import Network
from elmstream.learning.elm.predictor import ELMPredictor
from elmstream.learning.elm.press import fit_ridge
from elmstream.learning.features.encoder import Encoder
from elmstream.learning.features.targets import Targets
from elmstream.learning.published import layers as published
from elmstream.learning.quality.calibration import Calibration
from elmstream.learning.rows import Rows


def refit(config: ModelConfig, rows: Rows, block: Block) -> Network:
    rng, weights = np.random.default_rng(config.seed), rows.weights
    if half_life := config.fixed_half_life:
        weights = weights * decay(rows.numbers[-1] - rows.numbers, half_life)
    encoder = Encoder.fit(rows.X, rows.weights, block.categorical, config.scale)
    targets = Targets.fit(rows.y, rows.weights, config.scale != "none")
    Z, Y = encoder(rows.X), targets.encode(rows.y, block.outputs)
    layer, rbm = published.make_layer(config, Z.astype(np.float32), Y, rows.weights, rng)
    fit = fit_ridge(layer(Z), Y, weights, None if config.ridge == "auto" else [config.ridge])

    readout = RecursiveLeastSquares(fit.ridge, fit.gram, fit.moment)
    calibration = Calibration.of(targets.decode(fit.left_out), rows.y, rows.weights)
    predictor = ELMPredictor(encoder, targets, layer, fit.beta, calibration.curve)
    network = Network(predictor, readout, calibration, rbm)
    if config.half_life == "auto":
        network.forgetting = Forgetting.empty(layer.width, block.outputs, config)
        network.forgetting.add(fit.gram, fit.moment, len(rows))
    network.publish()
    return network
