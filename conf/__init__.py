"""The typed configuration, its loader and the presets."""
