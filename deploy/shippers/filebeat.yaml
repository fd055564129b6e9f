# filebeat -c "$PWD/filebeat.yaml"
filebeat.inputs:
  - type: filestream
    id: nginx-access
    paths: [/var/log/nginx/access.log]

output.kafka:
  hosts: ["127.0.0.1:9092"]
  topic: access-logs
  version: "2.1.0"  # the oldest protocol that Kafka 4 accepts
  required_acks: -1
  compression: lz4
  codec.format:
    string: "%{[message]}"
