"""Runnable examples of a study on your own network and images."""
