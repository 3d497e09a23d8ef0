"""MuFoRa's sensor rig, as far as it is the same on every recording day."""

from mufora.frames.lens import Lens
from mufora.frames.poses import mounted

LENS = Lens(640, 360, 481.2115478515625, 481.2115478515625, 324.6005554199219, 176.78329467773438)
BASELINE_M = 0.12
BASE_FROM_CAMERA = mounted(height_m=1.62, pitch_down_deg=16.0)  # Fitted to the ball labels.
LIDARS = ("lidar0", "lidar1")
BALL_RADIUS_M = 0.32
