"""One model's routes, and rows to send them."""

import uuid

import numpy as np


class ModelRoutes:
    """`get`, `post` and the like return the response; the other methods insist on success."""

    def __init__(self, http, name=None):
        self.http = http
        self.name = name or f"m{uuid.uuid4().hex[:12]}"
        self.path = f"/models/{self.name}"

    def on(self, service):
        """The same model, through another process."""
        return ModelRoutes(service.http, self.name)

    def request(self, method, path="", key=None, headers=None, **options):
        headers = {**(headers or {}), **({"Idempotency-Key": key} if key else {})}
        return self.http.request(method, self.path + path, headers=headers, **options)

    def get(self, path="", **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def put(self, path="", **options):
        return self.request("PUT", path, **options)

    def create(self, **config):
        ok(self.put(json=config), 201)
        return self

    def learn(self, X, y, key=None, **params):
        return ok(self.post("/blocks", json={"X": plain(X), "y": plain(y)}, key=key, params=params))

    def predict(self, X, **params):
        return ok(self.post("/predict", json={"X": plain(X)}, params=params))

    def summary(self, **params):
        return ok(self.get(params=params))


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, code=None):
    """Check that the response is a problem of this status, and return it."""
    problem = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status
    assert problem["code"] == (code or problem["code"])
    assert problem["detail"]
    return problem


def plain(values):
    return values.tolist() if isinstance(values, np.ndarray) else values


def two_classes(rows, seed=0, columns=4):
    """Rows whose class, "high" or "low", follows the sum of the first two columns."""
    X = np.random.default_rng(seed).normal(size=(rows, columns)).round(4)
    return X, np.where(X[:, 0] + X[:, 1] > 0, "high", "low")


def noisy_curve(rows, seed=0, columns=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)).round(4)
    return X, (np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=rows)).round(4)
