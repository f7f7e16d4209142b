"""The Geant4 engine: pixel hits, and tracks, near the jets of generated events."""
