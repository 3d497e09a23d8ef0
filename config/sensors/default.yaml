# How a camera and a LiDAR take weather. docs/weather.md says what each number means and where it is from.
camera:
  gamma: 1.6
  exposure: 0.5
  veil_removed: 0.6
  skylight: 3.5
  glow: 1.0
  glow_deg: 1.5
  highlights: 15.0
  headlights: 3.5
  visibility_error: [0.35, 2.0]
lidar:
  reach_m: 200
  fog_reach: 0.346
  spread: 1.0
  road: 0.4
  wet_road: 0.05
  fog_clutter: 0.25
  rain_clutter: 1.69e-4
  snow_clutter: 0.0157
  visibility_error: [0.7, 1.75]
