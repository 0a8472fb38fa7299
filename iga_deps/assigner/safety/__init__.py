"""What has to wait for what, and where a wait may stand. Nothing here knows of time."""
