FROM ros:jazzy-ros-base

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv ros-jazzy-rviz2 ros-jazzy-vision-msgs \
    && rm -rf /var/lib/apt/lists/*

# With the system's packages, which is where rclpy and colcon are.
RUN python3 -m venv --system-site-packages /opt/venv
ENV PATH=/opt/venv/bin:$PATH

COPY . /opt/mufora
RUN pip install --no-cache-dir "/opt/mufora[yolo]"
ENV AMENT_PREFIX_PATH=/opt/venv PYTHONPATH=/opt/venv/lib/python3.12/site-packages

WORKDIR /work
CMD ["ros2", "launch", "mufora", "replay.launch.py"]
