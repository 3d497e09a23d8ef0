"""Fused frames for people: the overlay, a bird's-eye view, a video and Rerun."""
