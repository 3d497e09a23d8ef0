# `make demo`: a part of the virtual hall that DETR finishes in about a minute on two cores.
/**:
  ros__parameters:
    sequence: [fog_10m, fog_20m, fog_30m, fog_40m, "dry_light_[1-4]0m", "rain_20mm_[1-4]0m", "rain_100mm_[1-4]0m"]
    frames: 12
