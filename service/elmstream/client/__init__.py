"""The Python client of the service."""

from elmstream.client.client import Client
from elmstream.client.predictions import Predictions

__all__ = ["Client", "Predictions"]
