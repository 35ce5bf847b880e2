"""From a label to a decision.

margin            how far a row's cells can move before its label changes, with a proof
counterfactuals   the nearest row with another label that differs in a few cells
drifting          which columns of a new table are not as they were in training
"""
