"""The figures that the papers report."""

RBM_ALGORITHMS = ("elm", "os-elm", "rbm-os-elm", "rbm-elm")
SCHEME_ALGORITHMS = ("gaussian-elm", "binary-elm", "ternary-elm")

# Pacheco and Krohling (2018): mean accuracy in percent, in the order of RBM_ALGORITHMS.
ACCURACY = {
    "australian": (85.732, 86.731, 86.199, 86.070),
    "diabetic": (74.415, 73.478, 74.241, 75.323),
    "dna": (89.232, 88.943, 94.356, 94.592),
    "isolet": (94.032, 93.386, 94.766, 95.135),
    "madelon": (55.393, 55.521, 65.487, 82.286),
    "mnist": (91.191, 91.154, 93.993, 96.155),
    "spambase": (91.178, 90.166, 90.582, 91.137),
    "urban_land_cover": (76.288, 75.303, 77.502, 80.098),
    "covertype": (None, 73.699, 75.271, None),
}

# Van Heeswijk and Miche (2013): RMSE of 1,000 units, in the order of SCHEME_ALGORITHMS, by the
# number of irrelevant inputs added. The slides name three more sets and give no figures for them.
RMSE = {
    "abalone": {0: (0.6497, 0.6544, 0.6438), 30: (0.6982, 0.6932, 0.6788)},
    "cpu_small": {0: (0.1746, 0.1785, 0.1639), 30: (0.3221, 0.2106, 0.1904)},
    "california_housing": {0: (None, None, None)},
    "house_8l": {0: (None, None, None)},
    "delta_elevators": {0: (None, None, None)},
}

SETS = (*ACCURACY, *RMSE)


def algorithms(name: str) -> list[str]:
    """The algorithms that were run on a set."""
    if name in RMSE:
        return list(SCHEME_ALGORITHMS)
    return [each for each, figure in zip(RBM_ALGORITHMS, ACCURACY[name], strict=True) if figure]
