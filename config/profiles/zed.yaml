# The ZED wrapper from 5.1.
left:
  topic: /zed/zed_node/left/color/rect/image
  info: [/zed/zed_node/left/color/rect/camera_info, /zed/zed_node/left/color/rect/image/camera_info]
  frame: zed_left_camera_frame_optical
right:
  topic: /zed/zed_node/right/color/rect/image
  info: [/zed/zed_node/right/color/rect/camera_info, /zed/zed_node/right/color/rect/image/camera_info]
  frame: zed_right_camera_frame_optical
encoding: bgra8
