"""`auto`'s refit: a new encoder, layer and readout from the remembered rows."""

from dataclasses import replace

import numpy as np

from elmstream.config import ModelConfig
from elmstream.learning.arrays import decay
from elmstream.learning.auto.schedule import SHIFT_ROWS, has_shifted
from elmstream.learning.auto.search import choose_layer
from elmstream.learning.block import Block
from elmstream.learning.elm.forgetting import Forgetting
from elmstream.learning.elm.layer import Layer, activations
from elmstream.learning.elm.least_squares import RecursiveLeastSquares, weighted
from elmstream.learning.elm.network import Network
from elmstream.learning.elm.predictor import ELMPredictor
from elmstream.learning.elm.rbm import RBM
from elmstream.learning.elm.single import Loading
from elmstream.learning.features.encoder import Encoder
from elmstream.learning.features.targets import Targets
from elmstream.learning.quality.calibration import Calibration
from elmstream.learning.rows import Rows
from elmstream.state import Array

_MOST_ROWS = 20_000
_MOST_CELLS = 2**24
_ENCODER_CELLS = 2**21
_CACHED_CELLS = 2**17
_CHUNK_ROWS = 1_024
_HALF_LIVES_KEPT = 12
_SPARSE_UNITS = 48
_SPARSE_ROWS = 2_560


def refit(
    config: ModelConfig,
    rows: Rows,
    copies: Array,
    block: Block,
    excluded: tuple[int, ...],
    earlier: Network | None,
    rng: np.random.Generator,
) -> Network:
    """Each row stands for `copies` rows of the stream, and counts for as many in the readout."""
    if half_life := config.fixed_half_life:
        ages = rows.numbers[-1] - rows.numbers
        kept = ages <= _HALF_LIVES_KEPT * half_life
        rows = replace(rows, weights=rows.weights * decay(ages, half_life))[kept]
        copies = copies[kept]

    sample = rows.sample(min(_MOST_ROWS, _MOST_CELLS // max(rows.X.shape[1], 1)), rng)
    # A layer whose rows were dropped may still have the right units for the new labels.
    old = earlier.predictor if earlier and earlier.predates_drift else None
    if (
        old
        and old.encoder.excluded == excluded
        and not has_shifted(old.encoder, rows.X[-SHIFT_ROWS:])
    ):
        encoder, incumbent = old.encoder, old.layer
    else:
        encoder, incumbent = _encoder(config, sample, block, excluded, rng), None
    sample = sample.sample(_MOST_CELLS // max(encoder.width, 1), rng)
    if config.hidden_units == "auto" and _is_mostly_sparse(block):
        config = config.model_copy(update={"hidden_units": _SPARSE_UNITS})
        sample = sample.sample(_SPARSE_ROWS, rng)
    targets = Targets.fit(sample.y, sample.weights, centred=True, fenced=True)
    # A little at a time, so that the encoder's passes stay in the cache.
    parts = np.array_split(sample.X, -(-sample.X.size // _CACHED_CELLS) or 1)
    Z = np.concatenate(list(map(encoder, parts)), dtype=np.float32)
    Y = targets.encode(sample.y, block.outputs)
    choice = choose_layer(config, Z, Y, sample.weights, sample.y.ndim == 1, incumbent, rng)

    layer, validation = choice.layer, sample[choice.validation]
    readout = RecursiveLeastSquares.empty(layer.width, block.outputs, choice.ridge)
    # Not the ELM's `new_rounding`, which in an estimator would change an ELM-only model's refits.
    readout.rounding = Loading() if config.is_ensemble else None
    calibration = Calibration.of(targets.decode(choice.left_out), validation.y, validation.weights)
    predictor = ELMPredictor(encoder, targets, layer, readout.beta, calibration.curve)
    network = Network(predictor, readout, calibration, _rbm(config, layer, Z[-_CHUNK_ROWS:]))
    network.predates_drift = layer is incumbent
    if config.half_life == "auto":
        previous = earlier.forgetting if earlier else None
        network.forgetting = Forgetting.empty(layer.width, block.outputs, config, previous)
    _train_readout(network, rows, copies, Z if sample is rows and config.scale != "none" else None)
    return network


def _is_mostly_sparse(block: Block) -> bool:
    """Ids and text reach the ELM only as statistics and lengths, which a small layer can fit."""
    return 2 * (len(block.ids) + len(block.texts)) > len(set(block.columns))


def _encoder(
    config: ModelConfig,
    rows: Rows,
    block: Block,
    excluded: tuple[int, ...],
    rng: np.random.Generator,
) -> Encoder:
    """It sees all the newest rows, so that it can read any new values in them."""
    most = max(_ENCODER_CELLS // max(rows.X.shape[1], 1), _CHUNK_ROWS)
    rows = rows[:-_CHUNK_ROWS].sample(most, rng) + rows[-_CHUNK_ROWS:]
    return Encoder.fit(rows.X, rows.weights, block.categorical, config.scale, _CHUNK_ROWS, excluded)


def _rbm(config: ModelConfig, layer: Layer, Z: Array) -> RBM:
    """Its visible biases make the mean reconstruction right from the first step."""
    W = layer.W[:, : layer.rbm_units]
    return RBM.starting_at(config.rbm, W, Z.mean(axis=0) - W[:-1] @ activations(W, Z).mean(axis=0))


def _train_readout(network: Network, rows: Rows, copies: Array, Z: Array | None) -> None:
    """Z is the rows' inputs, if they are at hand."""
    p, forgetting = network.predictor, network.forgetting
    for start in range(0, len(rows), _CHUNK_ROWS):
        some, counts = rows[start : start + _CHUNK_ROWS], copies[start : start + _CHUNK_ROWS]
        inputs = p.encoder(some.X) if Z is None else Z[start : start + _CHUNK_ROWS]
        H, Y = p.layer(inputs), p.targets.encode(some.y, p.beta.shape[1])

        def listener(gram: Array, moment: Array, _: int, span: float = counts.sum()) -> None:
            if forgetting:
                forgetting.add(gram, moment, span)

        network.readout.update(*weighted(H, Y, some.weights * counts), None, listener)
        if forgetting:
            forgetting.tracker.remember(H, Y, some.weights)
    network.publish()
