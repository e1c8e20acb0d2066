"""Results as pages, and pages as terminal text, HTML or Markdown."""
