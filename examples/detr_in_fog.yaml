# mufora check examples/detr_in_fog.yaml
# Without `stack` and `results`, mufora's own detector is the one on trial.
name: DETR sees pedestrians in light fog
source: hall
sequence: [dry_light_10m, dry_light_20m]
# The hall has four frames at each distance. Five levels at the limit give the 20 targets that 95% takes.
fog: [100, 105, 110, 115, 120]
model: detr

requirements:
  - name: pedestrians
    class: person
    within_m: 20
    min_visibility_m: 100
    min_detection_rate: 95%
    max_blind_gap_s: 0.5
