"""Tracks that ACTS finds and fits in the hits of Geant4."""
