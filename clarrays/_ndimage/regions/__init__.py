"""Binary morphology, distances, labels and their measurements."""

__all__: list[str] = []
