"""A user's stack that finds the white square of `support.squares`, with chosen habits.

`detector` and `tracker` are the two halves of one stack.
"""

import argparse
import os
import queue
import threading
import time
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import Image, Imu, PointCloud2
from std_srvs.srv import Trigger
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)

parser = argparse.ArgumentParser()
parser.add_argument("habit")
parser.add_argument("--late", type=float, default=0)
parser.add_argument("--slow", type=float, default=0)
parser.add_argument("--name", default="pedestrian")
parser.add_argument("--period", type=float, default=0.07, help="of the timer")
parser.add_argument("--hang-at", type=int, help="the image in whose callback it hangs")
parser.add_argument("--also", help="a topic of Detection2DArray to subscribe to")
arguments = parser.parse_args()
habit, images, tracks, imus = arguments.habit, [], [], []
count, unseen = 0, threading.Event()
time.sleep(arguments.late)
rclpy.init()
node = rclpy.create_node(
    habit if habit in ("detector", "tracker", "server") else "stack",
    parameter_overrides=[Parameter("use_sim_time", value=True)],
)
if habit == "server":
    node.create_service(Trigger, "/infer", lambda _, reply: unseen.wait(arguments.slow) or reply)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
    raise SystemExit
results = node.create_publisher(
    Detection3DArray if habit == "3d" else Detection2DArray,
    "/detections" if habit in ("detector", "client", "polling") else "/results",
    10,
)


def now():
    return node.get_clock().now().to_msg()


def detect(image):
    # Not time.sleep, which shows as such from outside: this is how a GPU's answer is awaited.
    unseen.wait(1.5 if habit == "hiccup" and count == 2 else arguments.slow)
    pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
    columns = np.flatnonzero(pixels[100, :, 0] > 200)
    message = Detection3DArray() if habit == "3d" else Detection2DArray()
    message.header.frame_id = "base_link" if habit == "3d" else image.header.frame_id
    message.header.stamp = image.header.stamp
    if not len(columns) and habit != "constant":
        return message
    result = ObjectHypothesisWithPose()
    # The score tells which image it came from, or how many IMU messages came before it.
    number = len(imus) if habit == "imu" else int(pixels[0, 0, 0])
    result.hypothesis.class_id, result.hypothesis.score = arguments.name, 0.6 + number / 1000
    if habit == "3d":
        message.detections = [Detection3D(results=[result])]
        box = message.detections[0].bbox
        # Ten metres along the optical axis, which looks 16 degrees down from 1.62 m.
        box.center.position.x, box.center.position.z = 9.9, -1.2
        box.size.x, box.size.y, box.size.z = 0.5, 0.5, 0.5
    else:
        message.detections = [Detection2D(results=[result])]
        box = message.detections[0].bbox
        box.center.position.x = 77.0 if habit == "constant" else float(columns.mean()) + 0.5
        box.center.position.y, box.size_x, box.size_y = 120.0, 60.0, 120.0
    return message


def publish(message, stamp=None):
    message.header.stamp = stamp or message.header.stamp
    if habit in ("skewed", "unstamped"):
        message.header.stamp.sec = (message.header.stamp.sec + 1000) * (habit == "skewed")
        message.header.stamp.nanosec *= habit == "skewed"
    results.publish(message)


def on_image(image):
    global count
    count, images[:] = count + 1, [*images[-1:], image]
    if image.data[1] == 0:  # It is no blank frame.
        with open(f"seen-{os.getpid()}", "a") as log:
            print(image.data[0], file=log)
    if habit == "crash" and count == 3:
        print("out of memory")
        os._exit(7)
    if count == arguments.hang_at:
        unseen.wait()
    if habit in ("worker", "hidden"):
        work.put(image)
    elif habit == "holding":  # As C++'s approximate-time policy, which waits for the next set.
        for held in images[-2:-1]:
            publish(detect(held))
    elif habit == "client":
        client.call_async(Trigger.Request()).add_done_callback(lambda _: publish(detect(image)))
    elif habit == "now":
        publish(detect(image), now())
    elif habit not in ("silent", "timer", "cloud", "polling") and (
        habit != "third" or count % 3 == 1
    ):
        publish(detect(image))


def on_cloud(cloud):
    if habit == "cloud" and images:
        publish(detect(images[-1]), cloud.header.stamp)


def on_timer():
    if habit in ("timer", "polling"):
        tracks[:] = map(detect, images[-1:])
    for track in tracks[-1:]:
        publish(track, now())


def work_for_ever():
    while True:
        message = detect(work.get())
        (tracks.append if habit == "hidden" else publish)(message)


image_qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
node.create_subscription(
    Image,
    "/zed/zed_node/left/image_rect_color",
    (lambda _: None) if habit == "tracker" else on_image,
    image_qos if habit == "hiccup" else 10,
)
node.create_subscription(PointCloud2, "/qb2_0/point_cloud", on_cloud, 10)
if habit == "client":
    client = node.create_client(Trigger, "/infer")
if habit == "imu":
    node.create_subscription(Imu, "/imu", imus.append, qos_profile_sensor_data)
if habit == "tracker":
    node.create_subscription(Detection2DArray, "/detections", tracks.append, 10)
if arguments.also:
    node.create_subscription(Detection2DArray, arguments.also, lambda _: os._exit(9), 10)
if habit in ("timer", "tracker", "hidden", "polling"):
    steady = Clock(clock_type=ClockType.STEADY_TIME) if arguments.period < 0 else None
    node.create_timer(abs(arguments.period), on_timer, clock=steady)
if habit in ("worker", "hidden"):
    work = queue.Queue()
    threading.Thread(target=work_for_ever, daemon=True).start()
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
