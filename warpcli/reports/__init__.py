"""Text, JSON, JUnit, Markdown and HTML views of results."""
