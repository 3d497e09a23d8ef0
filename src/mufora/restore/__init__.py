"""Takes weather out of images and clouds."""
