"""A model without weights, which is as sure of the hall's person at 10 m as it has contrast."""

import time

X1, Y1, X2, Y2 = 287, 30, 324, 118


def detect(image):
    time.sleep(0.03)  # So that a test can cut a run short.
    return [[X1, Y1, X2, Y2]], [min(float(image[Y1:Y2, X1:X2].std()) / 25, 0.99)], ["person"]
