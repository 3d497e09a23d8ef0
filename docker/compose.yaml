# docker compose -f docker/compose.yaml up --build
services:
  mufora:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: ["ros2", "launch", "mufora", "replay.launch.py", "source:=${SOURCE:-hall}"]
    init: true
    # On SIGTERM, `ros2 launch` ends without letting its nodes save their rows.
    stop_signal: SIGINT
    # Each node takes a 64 MB segment, and Docker's default is 64 MB in all.
    shm_size: 2gb
    # X's cookies are filed under the host's name.
    uts: host
    environment:
      DISPLAY: ${DISPLAY:-}
      XAUTHORITY: /tmp/.Xauthority
      NVIDIA_DRIVER_CAPABILITIES: compute,utility,graphics
    volumes:
      - /tmp/.X11-unix:/tmp/.X11-unix:ro
      - ${XAUTHORITY:-~/.Xauthority}:/tmp/.Xauthority:ro
      - ${MUFORA_ROOT:-../bags}:/data:ro
      - ../runs:/work/runs
      - cache:/root/.cache
    # Remove this block on a machine without an NVIDIA GPU.
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  cache:
