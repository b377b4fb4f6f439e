"""What is watched as samples are scored: windows, drift, cells and inputs."""
