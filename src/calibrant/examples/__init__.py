"""Runnable examples: files of predictions, and studies of your own network and images."""
