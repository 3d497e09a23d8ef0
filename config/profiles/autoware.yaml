# Autoware's sensing interface. Also use config/cyclonedds.xml for its DDS.
left:
  topic: /sensing/camera/camera0/image_rect_color
  info: [/sensing/camera/camera0/camera_info]
  frame: camera0/camera_optical_link
right:
  topic: /sensing/camera/camera1/image_rect_color
  info: [/sensing/camera/camera1/camera_info]
  frame: camera1/camera_optical_link
others:
  topic: /sensing/camera/camera{n}/image_rect_color
  info: ["/sensing/camera/camera{n}/camera_info"]
  frame: camera{n}/camera_optical_link
odometry: /localization/kinematic_state
lidar:
  topic: /sensing/lidar/concatenated/pointcloud
  frame: base_link
  merge_in: base_link
  fields: [x float32, y float32, z float32, intensity uint8, return_type uint8, channel uint16]
map_frame: map
