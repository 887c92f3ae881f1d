route:
  receiver: maintainers
  group_by: [alertname, job]
  group_wait: 2s
  group_interval: 10s
  routes:
    - matchers: [alertname="LastroomMismatchRate"]
      receiver: replay
      # lastroom makes one replay of a firing, however often it hears of it.
      repeat_interval: 10s
      continue: true
    - receiver: maintainers

receivers:
  # Put your own channel here: slack_configs, pagerduty_configs, email_configs or a webhook.
  - name: maintainers
    webhook_configs:
      - url: http://127.0.0.1:9099/alerts
  - name: replay
    webhook_configs:
      - url: http://lastroom:8080/v1/alerts
        send_resolved: false
        http_config:
          authorization:
            credentials_file: /run/secrets/token
