# MuFoRa's own names, which are those of the ZED wrapper up to 5.0. Other profiles build on this.
left:
  topic: /zed/zed_node/left/image_rect_color
  info: [/zed/zed_node/left/camera_info]
  frame: zed_left_camera_optical_frame
right:
  topic: /zed/zed_node/right/image_rect_color
  info: [/zed/zed_node/right/camera_info]
  frame: zed_right_camera_optical_frame
others:
  topic: /camera/{name}/image
  info: ["/camera/{name}/camera_info"]
  frame: camera_{name}_optical_frame
odometry: /odom
encoding: bgr8
lidar:
  topic: /qb2_{n}/point_cloud
  frame: qb2_{n}
