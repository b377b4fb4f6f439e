"""What `import stream_monitor` offers, and the steps that the commands share with it."""
