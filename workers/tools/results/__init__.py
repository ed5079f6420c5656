"""What a tool returned, as text and images for a model."""
