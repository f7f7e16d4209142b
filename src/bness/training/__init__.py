"""Fitting taggers to labelled jets."""
