# A Velodyne HDL-64. Its reach of 0.4 to 0.6 times the visibility is derived from the fog model of
# Seeing Through Fog. The default, which is nearer to this LiDAR's chamber recordings, is shorter.
lidar:
  reach_m: 500  # Not its data sheet's: with less, the fit would not hold up to 100 m visibility.
  fog_reach: 0.5
  visibility_error: [0.5, 1.2]
