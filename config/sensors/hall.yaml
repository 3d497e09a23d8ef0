# The virtual hall's camera. It restores more contrast than the default, so that DETR finds the
# pedestrian where the MuFoRa paper does. It is no measurement of a ZED2i.
camera:
  exposure: 1.0
  veil_removed: 0.85
