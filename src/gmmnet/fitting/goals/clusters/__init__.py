"""Clustering: maximum-likelihood EM from several starts, and the choice of a model by BIC."""
