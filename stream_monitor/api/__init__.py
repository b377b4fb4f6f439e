"""What `import stream_monitor` offers. The command line calls the same functions."""
