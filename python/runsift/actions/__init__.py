"""What each command does, beyond `check` and provenance."""
