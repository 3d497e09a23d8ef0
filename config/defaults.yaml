# The default of every option, as a ROS parameter file. `mufora replay --help` explains each.
# To change some, copy those lines to a file of your own and pass it as --config or config:=.
/**:
  ros__parameters:
    # Source
    source: hall
    sequence: ""
    frames: 0

    # Cameras
    cameras: ""
    left_topic: ""
    right_topic: ""
    rectified: auto
    image_bits: 0

    # Labels
    labels: ""
    targets: ""
    class_names: ""

    # Recorded weather
    weather_log: ""
    log_timezone: ""
    log_dates: ""
    log_units: ""
    visibility_topic: ""
    rain_topic: ""
    recorded_weather: ""
    recorded_lighting: ""

    # The MuFoRa archive
    calib: ""
    fog_logs: ""

    # Added weather
    fog: ""
    rain: ""
    snow: ""
    leaves: ""
    lens_drops: 0.0
    sensor_model: default
    patchiness: 0.0
    seed: 0
    depth_model: ""

    # Remedies
    dehaze: ""
    lidar_filter: false

    # Detector
    model: detr
    device: auto
    precision: auto
    min_score: 0.05
    tile: ""

    # Scoring
    fuse: true
    threshold: 0.5
    classes: ""
    braking: 0.0
    reaction: 0.5

    # What counts
    region: ""
    corridor: 0.0
    max_occlusion: 1.0

    # Output
    out: ""
    video: ""
    viewer: none
    layout: ""
    record: ""

    # Player
    rate: auto
    loop: false
    start_paused: false
    start_offset: 0.0
    playback_duration: 0.0
    topics: ""
    remap: ""
    sync: auto
    profile: auto

    # Your own stack
    stack: ""
    wait_for: ""
    max_lag: 0.0
    max_age: 0.0
    timeout: 30.0
    connect_timeout: 60.0
    realtime: false
    network: false

    # The MuFoRa papers
    protocol: ""
    ball_labels: ""

    # Several workers
    workers: 0
    ray_address: ""

    # The search
    vary: fog
    keep: 0.95

    # What to judge against
    reference: auto
    baseline: ""
    tolerance: 0.02
