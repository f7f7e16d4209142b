"""Weighted efficiencies, ROC curves and working points."""
