global:
  scrape_interval: 2s
  evaluation_interval: 2s

scrape_configs:
  - job_name: lastroom
    file_sd_configs:
      - files: [targets.json]

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - file_sd_configs:
        - files: [alertmanagers.json]
