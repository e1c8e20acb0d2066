"""What every source becomes: a checked `Dataset`, and the rules for its scores and classes."""
