"""Logging to MLflow. This is its only importer, and importing it changes nothing."""
