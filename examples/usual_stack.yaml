# mufora check examples/usual_stack.yaml
name: A LiDAR stack sees pedestrians within 15 m
source: hall
sequence: [dry_dark_10m, dry_light_15m, rain_100mm_10m, fog_10m]
stack: python3 usual_stack.py
results: /people
warm_up_s: 0.4

requirements:
  - name: pedestrians
    class: person
    within_m: 15
    min_visibility_m: 50
    min_detection_rate: 95%
    max_false_positives_per_frame: 0.1
