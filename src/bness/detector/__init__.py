"""The detector description and its presets."""
