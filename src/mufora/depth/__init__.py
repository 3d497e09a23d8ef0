"""A depth for every pixel, which weather and its inversion both need."""
