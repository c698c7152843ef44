"""From results to text and HTML."""
