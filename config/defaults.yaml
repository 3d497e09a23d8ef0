# The default of every option, as a ROS parameter file. `mufora replay --help` explains each.
# To change some, copy those lines to a file of your own and pass it as --config or config:=.
/**:
  ros__parameters:
    source: hall
    sequence: ""
    frames: 0
    calib: ""
    fog_logs: ""
    weather_log: ""
    log_timezone: ""
    log_dates: ""
    left_topic: ""
    right_topic: ""
    visibility_topic: ""
    rain_topic: ""

    fog: ""
    rain: ""
    snow: ""
    patchiness: 0.0
    seed: 0
    depth_model: ""
    dehaze: ""
    lidar_filter: false

    model: detr
    device: auto
    precision: auto
    min_score: 0.05
    tile: ""
    fuse: true

    out: ""
    threshold: 0.5
    classes: ""
    targets: ""
    video: ""

    rate: auto
    loop: false
    start_paused: false
    start_offset: 0.0
    playback_duration: 0.0
    topics: ""
    remap: ""
    sync: auto
    profile: dataset
    viewer: none
    record: ""

    stack: ""
    wait_for: ""
    class_names: ""
    max_lag: 0.0
    max_age: 0.0
    timeout: 30.0
    connect_timeout: 60.0
    realtime: false

    protocol: ""
    ball_labels: ""
    workers: 0
    ray_address: ""
