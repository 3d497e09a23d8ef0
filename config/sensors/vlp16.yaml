# A Velodyne VLP-16 outdoors. Its reach in fog is the ROADVIEW project's fit, with 0.303 for dark targets.
# Linnhoff et al. measured its clutter in rain and snow, which the default has too, and none in fog.
lidar:
  fog_reach: 0.346
  fog_clutter: 0
  visibility_error: [0.7, 1.4]
