"""Text formats that every feature reads or writes: Markdown, YAML and glob patterns."""
