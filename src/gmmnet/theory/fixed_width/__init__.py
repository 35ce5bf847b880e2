"""Theorem 8.13 of the lecture (Maiorov and Pinkus): any accuracy at a width fixed by the dimension.

The activation hides a different small function between every two integers, and the integer says which
(`codes`, `activation`). Among them is an interpolant for every table of numbers. So a bias with enough
digits holds a table of the target, and the rest of the network computes where to look in it (`wiring`).

    function, error ──sizing──▶ Grid ──wiring──▶ three affine maps ──▶ FixedWidthNetwork
"""
