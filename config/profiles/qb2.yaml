# Blickfeld's driver, which serves one sensor: all clouds arrive as one, in the first LiDAR's frame.
lidar:
  topic: /bf/points_raw
  frame: lidar
  merge_in: first
  fields: [x float32, y float32, z float32, intensity uint32, point_id uint32]
