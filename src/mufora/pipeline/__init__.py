"""Strings the stages together. Replay and benchmark both go through here."""
