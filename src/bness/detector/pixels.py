"""The pixel barrel that the Geant4 engine builds."""

from bness.support.settings import Settings


class Pixels(Settings):
    """The ``[pixels]`` table of a detector file."""
