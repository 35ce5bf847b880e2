"""Mixture to network: one file for each construction, with the error budget and the rounding rule."""

from gmmnet.compiler.driver import NETWORK_KINDS, Option, compare, compile

__all__ = ["NETWORK_KINDS", "Option", "compare", "compile"]
