# mufora check examples/usual_stack.yaml
name: A LiDAR stack sees pedestrians within 15 m
source: hall
sequence: [dry_dark_15m, dry_light_15m, dry_light_10m]
# Two sequences of four frames at 15 m, in three fogs at the limit: 24 targets, where 95% takes 20.
fog: [150, 165, 180]
stack: python3 usual_stack.py
results: /people

requirements:
  - name: pedestrians
    class: person
    within_m: 15
    min_visibility_m: 150
    min_detection_rate: 95%
    max_false_positives_per_frame: 0.1
