# mufora check examples/detr_in_fog.yaml
# Without `stack` and `results`, mufora's own detector is the one on trial.
name: DETR sees pedestrians in light fog
source: hall
sequence: [fog_10m, fog_20m, "dry_light_[1-3]0m"]
frames: 8
model: detr

requirements:
  - name: pedestrians
    class: person
    within_m: 30
    min_visibility_m: 50
    min_detection_rate: 95%
    max_blind_gap_s: 0.5
