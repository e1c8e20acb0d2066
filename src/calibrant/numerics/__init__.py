"""Array kernels that metrics, calibrators and statistics share. They need only NumPy to import."""
