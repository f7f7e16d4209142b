"""The two papers' figures and tables, and the recipes of the shipped models."""
