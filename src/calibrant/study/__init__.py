"""The confidence-head study, whole: its networks, their training, evaluation and pages."""
