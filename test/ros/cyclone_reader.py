"""Reads images through Cyclone DDS alone, and answers each as a stack would."""

import os
import sys
import time
from dataclasses import dataclass

from cyclonedds.core import Policy, Qos
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic


@dataclass
class Header(IdlStruct, typename="std_msgs::msg::dds_::Header_"):
    sec: types.int32
    nanosec: types.uint32
    frame_id: str


@dataclass
class Image(IdlStruct, typename="sensor_msgs::msg::dds_::Image_"):
    header: Header
    height: types.uint32
    width: types.uint32
    encoding: str
    is_bigendian: types.uint8
    step: types.uint32
    data: types.sequence[types.uint8]


participant = DomainParticipant(int(os.environ["ROS_DOMAIN_ID"]))
qos = Qos(
    Policy.Reliability.Reliable(10**9),
    Policy.History.KeepLast(10),
    Policy.DataRepresentation(use_cdrv0_representation=True),
)
reader = DataReader(
    participant, Topic(participant, "rt/zed/zed_node/left/image_rect_color", Image), qos
)
writer = DataWriter(participant, Topic(participant, "rt/done", Header), qos)
for _, image in zip(range(int(sys.argv[1])), reader.take_iter(timeout=60 * 10**9), strict=False):
    print(f"{image.data[0]}:{len(image.data)}")
    writer.write(image.header)
time.sleep(1)
