"""Input checks, errors, and the fits that metrics and calibrators share."""
