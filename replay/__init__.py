"""Logs in, samples out: readers, playback, the Kafka publisher and the simulator."""
