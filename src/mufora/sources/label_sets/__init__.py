"""The files in which annotation tools save boxes. Each format gives a list of `Labelled`."""
