"""KajiCode."""
