global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml
  - alerts.yml

scrape_configs:
  # The rules and alerts take one job for one consumer group.
  - job_name: stream-monitor
    file_sd_configs:
      - files: [targets.yml]
