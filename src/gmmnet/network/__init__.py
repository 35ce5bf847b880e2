"""The network: its value, its plain form, and the parts that it is made of."""

from gmmnet.network.value import Network

__all__ = ["Network"]
