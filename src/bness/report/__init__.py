"""Plots and HTML from finished results."""
