FROM ros:jazzy-ros-base

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv ros-jazzy-rviz2 ros-jazzy-vision-msgs \
    && rm -rf /var/lib/apt/lists/*

# With the system's packages, which is where rclpy and colcon are.
# It stays off PATH and PYTHONPATH, so that your own nodes keep the system's NumPy.
RUN python3 -m venv --system-site-packages /opt/venv

COPY . /opt/mufora
RUN /opt/venv/bin/pip install --no-cache-dir "/opt/mufora[yolo]" \
    && ln -s /opt/venv/bin/mufora* /usr/local/bin/
ENV AMENT_PREFIX_PATH=/opt/venv

WORKDIR /work
CMD ["ros2", "launch", "mufora", "replay.launch.py"]
