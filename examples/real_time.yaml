# A template for an Autoware stack on your own bag. Adapt the paths and the command.
name: Pedestrians in real time
source: ../bags/my_drive
targets: my_targets.yaml
weather_log: my_weather.csv
profile: autoware
stack: ros2 launch my_perception perception.launch.xml use_sim_time:=true
results: /perception/object_recognition/detection/objects
realtime: true
# The drive needs 20 pedestrian targets at 24 to 30 m. This puts them in fog at the limit.
fog: [50]
warm_up_s: 2

requirements:
  - name: pedestrians
    class: person
    within_m: 30
    min_visibility_m: 50
    min_detection_rate: 95%
    max_latency_p99_ms: 100
