"""How far a row's cells can move before its label changes. docs/margin.md has the proof.

rows ──▶ surface, boxes ──▶ attack ──▶ proof ──▶ Robustness
         near each row      a change   a radius
                                       (quadratics)
"""

from gmmnet.deciding.margin.rows import Robustness, robustness

__all__ = ["Robustness", "robustness"]
